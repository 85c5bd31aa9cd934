#include "plait/ops/random.h"

#include <Random123/philox.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <type_traits>

#include "plait/engine/extension.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait {
namespace {

using detail::convert;

constexpr std::int64_t block_words = 4;

// The part of a stream that one draw has taken.
struct Stream {
  // Fills `words`, a whole number of blocks, starting `skip` blocks in.
  void read(std::int64_t skip, std::span<std::uint32_t> words) const {
    const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
    const philox4x32_key_t key = {{low(seed), low(seed >> 32)}};
    std::uint64_t block = first_block + static_cast<std::uint64_t>(skip);
    for (auto at = words.begin(); at != words.end(); at += block_words, ++block) {
      const philox4x32_ctr_t counter = {{low(block), low(block >> 32), 0, 0}};
      std::ranges::copy(philox4x32_R(10, counter, key).v, at);
    }
  }

  std::uint64_t seed;
  std::uint64_t first_block;
};

// The neighbour of a finite `value` in the direction of `sign`.
template <class T>
T neighbour(T value, int sign) {
  if constexpr (detail::is_half<T>) {
    if (value == 0) return std::bit_cast<T>(static_cast<std::uint16_t>(sign > 0 ? 1 : 0x8001));
    const int outward = value > 0 ? sign : -sign;
    return std::bit_cast<T>(
        static_cast<std::uint16_t>(std::bit_cast<std::uint16_t>(value) + outward));
  } else {
    return std::nextafter(value, static_cast<T>(sign) * std::numeric_limits<T>::infinity());
  }
}

template <class T>
class UniformKernel {
 public:
  static constexpr std::int64_t words_each = sizeof(T) == 8 ? 2 : 1;

  UniformKernel(Stream stream, std::int64_t count, double low, double high)
      : stream_(stream), count_(count), low_(low), width_(high - low) {
    T least = convert<T>(low);
    T most = convert<T>(high);
    if (!std::isfinite(least) || !std::isfinite(most) || !std::isfinite(width_) || low > high) {
      detail::fail<ValueError>("uniform", "[", low, ", ", high, ") is not a finite range of ",
                               dtype_of<T>);
    }
    if (least < low) least = neighbour(least, 1);
    if (most >= high) most = neighbour(most, -1);
    if (least > most) least = most = convert<T>(low);  // No value of T lies in the range.
    least_ = least;
    most_ = most;
  }

  void operator()(Context& context, std::byte* const* data) const {
    context.parallel_for(count_, 64 * batch, [&](std::int64_t begin, std::int64_t end) {
      for (; begin < end; begin += batch) {
        fill(reinterpret_cast<T*>(data[0]) + begin, begin, std::min(batch, end - begin));
      }
    });
  }

 private:
  using Wide = std::conditional_t<detail::is_half<T>, float, T>;
  static constexpr std::int64_t batch = 256;

  void fill(T* values, std::int64_t position, std::int64_t count) const {
    std::array<std::uint32_t, batch * words_each> words;
    const std::int64_t blocks = (count * words_each + block_words - 1) / block_words;
    stream_.read(position * words_each / block_words,
                 std::span(words).first(static_cast<std::size_t>(blocks * block_words)));
    const UniformKernel self = *this;  // A local, which the stores below cannot alias.
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint32_t* word = words.data() + i * words_each;
      double unit = static_cast<std::int32_t>(word[0] >> 8) * 0x1p-24;
      if constexpr (words_each == 2) unit += static_cast<std::int32_t>(word[1] >> 3) * 0x1p-53;
      const auto value = static_cast<Wide>(self.low_ + unit * self.width_);
      values[i] = convert<T>(std::min(std::max(value, self.least_), self.most_));
    }
  }

  Stream stream_;
  std::int64_t count_;
  double low_;
  double width_;
  Wide least_;  // The values of T at the ends of the range. Rounding could pass them.
  Wide most_;
};

}  // namespace

Array Rng::uniform(const Shape& shape, const UniformOptions& options) {
  if (!home_) detail::fail<Error>("uniform", "the generator has been moved from");
  return detail::visit_dtype(options.dtype, [&]<class T>(std::type_identity<T>) -> Array {
    if constexpr (detail::info(dtype_of<T>).kind == detail::Kind::real) {
      const std::int64_t count = detail::checked_size(shape, options.dtype, "uniform");
      const UniformKernel<T> kernel({seed_, next_block_}, count, options.low, options.high);
      Array result =
          detail::ArrayMaker::fresh(shape, options.dtype, detail::engine_of(home_), "uniform");
      detail::launch("uniform", {detail::output(result)}, kernel);
      next_block_ +=
          static_cast<std::uint64_t>((count * kernel.words_each + block_words - 1) / block_words);
      return result;
    } else {
      detail::fail<TypeError>("uniform", "the dtype must be a real floating-point one, not ",
                              options.dtype);
    }
  });
}

}  // namespace plait
