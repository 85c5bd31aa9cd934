#include "plait/ops/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>
#include <type_traits>
#include <utility>

#include "cpu/philox.h"
#include "cuda/operators.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/scalar.h"
#include "portable/convert.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::block_words;
using detail::ceil_div;
using detail::convert;
using detail::fail;
using detail::unit;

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

// A distribution turns `words_each` words of the stream into each `Value`.

template <class T>
struct Uniform {
  using Value = std::conditional_t<detail::is_half<T>, float, T>;
  static constexpr std::int64_t words_each = sizeof(T) == 8 ? 2 : 1;

  Uniform(double low, double high) {
    T least = convert<T>(low);
    T most = convert<T>(high);
    if (!std::isfinite(least) || !std::isfinite(most) || !std::isfinite(high - low) || low > high) {
      fail<ValueError>("uniform", "[", low, ", ", high, ") is not a finite range of ", dtype_of<T>);
    }
    if (least < low) least = neighbour(least, 1);
    if (most >= high) most = neighbour(most, -1);
    if (least > most) least = most = convert<T>(low);  // No value of T lies in the range.
    range = {low, high - low, least, most};
  }

  void fill(Value* values, const std::uint32_t* words, std::int64_t count) const {
    const detail::UniformRange local = range;  // The stores below cannot alias it.
    if (std::same_as<T, float> && local.low == 0 && local.width == 1) {  // A faster equivalent.
      for (std::int64_t i = 0; i < count; ++i) {
        values[i] = static_cast<float>(static_cast<std::int32_t>(words[i] >> 8)) * 0x1p-24F;
      }
      return;
    }
    for (std::int64_t i = 0; i < count; ++i) values[i] = local.at<Value>(words + i * words_each);
  }

  detail::UniformRange range;
};

// Box and Muller's transform: two uniform numbers give two normal ones.
template <class T>
struct Normal {
  using Value = T;
  static constexpr std::int64_t words_each = 2;

  // An odd count is rounded up, which the buffers of words and values allow.
  void fill(T* values, const std::uint32_t* words, std::int64_t count) const {
    for (std::int64_t i = 0; i < count; i += 2, words += 2 * words_each) {
      const T radius = stddev * std::sqrt(-2 * std::log(static_cast<T>(1 - unit<2>(words))));
      const auto angle = static_cast<T>(2 * std::numbers::pi * unit<2>(words + 2));
      values[i] = mean + radius * std::cos(angle);
      values[i + 1] = mean + radius * std::sin(angle);
    }
  }

  T mean;
  T stddev;
};

// Scales a 128-bit fraction to the range. That favours no value by as much as 2^-64, and unlike
// rejection it takes a fixed part of the stream.
struct Integers {
  using Value = std::int64_t;
  static constexpr std::int64_t words_each = 4;

  void fill(Value* values, const std::uint32_t* words, std::int64_t count) const {
    __extension__ using Wide = unsigned __int128;
    for (std::int64_t i = 0; i < count; ++i, words += words_each) {
      const Wide upper = Wide{std::uint64_t{words[0]} << 32 | words[1]} * width;
      const Wide lower = Wide{std::uint64_t{words[2]} << 32 | words[3]} * width;
      values[i] =
          static_cast<Value>(low + static_cast<std::uint64_t>((upper + (lower >> 64)) >> 64));
    }
  }

  std::uint64_t low;
  std::uint64_t width;
};

template <class Distribution>
struct DrawKernel {
  using Value = Distribution::Value;
  static constexpr std::int64_t batch = 512;

  static std::int64_t blocks_for(std::int64_t values) {
    return values / block_words * Distribution::words_each +
           ceil_div(values % block_words * Distribution::words_each, block_words);
  }

  void operator()(Context& context, std::byte* const* data) const {
    context.parallel_for(count, 32 * batch, [&](std::int64_t i, std::int64_t end) {
      alignas(64) std::array<std::uint32_t, batch * Distribution::words_each> words;
      std::array<Value, batch> values;
      for (; i < end; i += batch) {
        const std::int64_t length = std::min(batch, end - i);
        detail::philox(seed, first_block + blocks_for(i),
                       std::span(words).first(blocks_for(length) * block_words));
        distribution.fill(values.data(), words.data(), length);
        cast(std::array{data[0] + i * size, reinterpret_cast<std::byte*>(values.data())}.data(),
             std::array<std::int64_t, 2>{size, sizeof(Value)}.data(), length);
      }
    });
  }

  Distribution distribution;
  std::uint64_t seed;
  std::uint64_t first_block;
  std::int64_t count;
  std::int64_t size;  // Of an element of the result.
  detail::Loop cast;
};

void require_real(DType dtype, const char* name) {
  if (!detail::is_real(dtype)) {
    fail<TypeError>(name, "the dtype must be a real floating-point one, not ", dtype);
  }
}

}  // namespace

Rng::Rng(const Rng& other) {
  other.await_turn("copy");
  var_ = detail::engine_of(other.var_).var();
  seed_ = other.seed_;
  next_block_ = other.next_block_;
}

Rng& Rng::operator=(const Rng& other) {
  if (this == &other) return *this;
  other.await_turn("copy");
  if (var_) await_turn("copy");
  Engine& engine = detail::engine_of(other.var_);
  if (!var_ || &detail::engine_of(var_) != &engine) var_ = engine.var();
  seed_ = other.seed_;
  next_block_ = other.next_block_;
  return *this;
}

void Rng::seed(std::uint64_t seed) {
  await_turn("seed");
  seed_ = seed;
  next_block_ = 0;
}

void Rng::await_turn(const char* caller) const {
  if (!var_) fail<Error>(caller, "the generator has been moved from");
  Engine& engine = detail::engine_of(var_);
  const std::array access = {writes(var_)};
  const detail::InlineExecution own(engine, access);
  if (own) return;
  if (own.forbids_push() && own.undeclared()) {
    fail<Error>(caller,
                "the operation did not declare this generator, so its values would depend on the "
                "order in which bodies run; name it in writes, or make one in the body");
  }
  // A body on a CUDA device owns nothing, but it has its turn at what it declared.
  if (!own.forbids_push() && var_.version() != 0) engine.wait(var_);
}

template <class Distribution>
Array Rng::draw(const char* name, const Shape& shape, DType dtype, const Distribution& distribution,
                Device device) {
  using Kernel = DrawKernel<Distribution>;
  await_turn(name);
  Array result = detail::ArrayMaker::fresh(shape, dtype, {detail::engine_of(var_), device}, name);
  // First, since a push that is held back lets other Python threads draw.
  const std::uint64_t end = next_block_ + Kernel::blocks_for(result.size());
  const std::uint64_t first = std::exchange(next_block_, end);
  try {
    if (device.is_cpu()) {
      detail::launch(name, {detail::output(result)},
                     Kernel{distribution, seed_, first, result.size(), item_size(dtype),
                            detail::cast_loop(dtype, dtype_of<typename Kernel::Value>, name)});
    } else if constexpr (requires { distribution.range; }) {
      detail::cuda::uniform(result, seed_, first, distribution.range);
    }
  } catch (...) {
    if (next_block_ == end) next_block_ = first;
    throw;
  }
  return result;
}

Array Rng::uniform(const Shape& shape, const UniformOptions& options) {
  const double low = options.low;
  const double high = options.high;
  const DType dtype = options.dtype;
  require_real(dtype, "uniform");
  const auto from = [&](const auto& distribution) {
    return draw("uniform", shape, dtype, distribution, options.device);
  };
  if (dtype == DType::float32) return from(Uniform<float>(low, high));
  if (dtype == DType::float64) return from(Uniform<double>(low, high));
  if (dtype == DType::float16) return from(Uniform<Float16>(low, high));
  return from(Uniform<BFloat16>(low, high));
}

Array Rng::normal(const Shape& shape, const NormalOptions& options) {
  const auto [mean, stddev, dtype] = options;
  require_real(dtype, "normal");
  const double most = dtype == DType::float64   ? std::numeric_limits<double>::max()
                      : dtype == DType::float16 ? 65504
                                                : std::numeric_limits<float>::max();
  if (!(std::abs(mean) <= most && stddev >= 0 && stddev <= most)) {
    fail<ValueError>("normal", "the mean and the stddev must be finite in ", dtype,
                     " and the stddev not negative, but they are ", mean, " and ", stddev);
  }
  if (dtype == DType::float64) return draw("normal", shape, dtype, Normal<double>{mean, stddev});
  return draw("normal", shape, dtype,
              Normal<float>{static_cast<float>(mean), static_cast<float>(stddev)});
}

Array Rng::integers(const Shape& shape, std::int64_t low, std::int64_t high, DType dtype) {
  if (!detail::is_integer(dtype))
    fail<TypeError>("integers", "the dtype must be an integer one, not ", dtype);
  if (low >= high) fail<ValueError>("integers", "[", low, ", ", high, ") is empty");
  detail::require_fit(Scalar(low), dtype, "integers");
  detail::require_fit(Scalar(high - 1), dtype, "integers");
  const auto first = static_cast<std::uint64_t>(low);
  return draw("integers", shape, dtype, Integers{first, static_cast<std::uint64_t>(high) - first});
}

}  // namespace plait
