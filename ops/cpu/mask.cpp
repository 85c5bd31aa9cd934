#include "cpu/mask.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "portable/dtypes.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/mask.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, which it needs.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE std::uint64_t word_of(const std::uint8_t* flags) {
  constexpr hn::CappedTag<std::uint8_t, 64> d;
  std::uint64_t word = 0;
  for (std::size_t i = 0; i < 64; i += hn::MaxLanes(d)) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Ne(hn::LoadU(d, flags + i), hn::Zero(d)),
                      reinterpret_cast<std::uint8_t*>(&bits));
    word |= bits << i;
  }
  return word;
}

}  // namespace

// Returns how many bits it has set.
std::int64_t pack_bits(std::uint64_t* words, const std::uint8_t* flags, std::int64_t size) {
  std::int64_t count = 0;
  for (; size >= 64; size -= 64, flags += 64, ++words) {
    *words = word_of(flags);
    count += static_cast<std::int64_t>(hwy::PopCount(*words));
  }
  if (size == 0) return count;
  std::array<std::uint8_t, 64> last = {};
  std::copy_n(flags, size, last.begin());
  return count + pack_bits(words, last.data(), 64);
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {
namespace {

HWY_EXPORT(pack_bits);

constexpr std::int64_t words_in_piece = 256;

// `fixed` is the items' size, or 0 for any.
template <std::int64_t fixed, bool to_packed>
void copy_marked(const std::uint64_t* words, std::int64_t count, std::byte* packed,
                 std::byte* spread, std::int64_t item_bytes) {
  const std::int64_t size = fixed == 0 ? item_bytes : fixed;
  const auto copy = [&](std::int64_t position, std::int64_t items) {
    std::byte* const item = spread + position * size;
    std::memcpy(to_packed ? packed : item, to_packed ? item : packed,
                static_cast<std::size_t>(items * size));
    packed += items * size;
  };
  for (std::int64_t i = 0; i < count; ++i) {
    if (words[i] == UINT64_MAX) {
      copy(64 * i, 64);
      continue;
    }
    for (std::uint64_t word = words[i]; word != 0; word &= word - 1)
      copy(64 * i + std::countr_zero(word), 1);
  }
}

template <bool to_packed>
auto copy_loop(std::int64_t item_bytes) {
  if (item_bytes == 1) return copy_marked<1, to_packed>;
  if (item_bytes == 4) return copy_marked<4, to_packed>;
  if (item_bytes == 8) return copy_marked<8, to_packed>;
  return item_bytes == 16 ? copy_marked<16, to_packed> : copy_marked<0, to_packed>;
}

}  // namespace

MaskBits::MaskBits(const std::byte* flags, std::int64_t size) : words_(ceil_div(size, 64)) {
  constexpr std::int64_t piece = 64 * words_in_piece;
  for (std::int64_t done = 0; done < size; done += piece) {
    if (done != 0) counts_.push_back(count_);
    count_ += HWY_DYNAMIC_DISPATCH(pack_bits)(&words_[done / 64],
                                              reinterpret_cast<const std::uint8_t*>(flags + done),
                                              std::min(piece, size - done));
  }
}

void MaskBits::copy(const Context* context, Direction direction, std::byte* packed,
                    std::byte* spread, std::int64_t item_bytes) const {
  if (count_ == 0 || item_bytes == 0) return;
  const auto loop = direction == Direction::to_packed ? copy_loop<true>(item_bytes)
                                                      : copy_loop<false>(item_bytes);
  const auto pieces = [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * words_in_piece;
    loop(&words_[first], std::min(end * words_in_piece, std::ssize(words_)) - first,
         packed + (begin == 0 ? 0 : counts_[begin - 1]) * item_bytes,
         spread + 64 * first * item_bytes, item_bytes);
  };
  if (counts_.empty() || context == nullptr) return pieces(0, std::ssize(counts_) + 1);
  context->parallel_for(std::ssize(counts_) + 1, 1, pieces);
}

}  // namespace plait::detail
#endif
