#include "cpu/philox.h"

#include <algorithm>
#include <bit>

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/philox.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void fill_blocks(std::uint64_t seed, std::uint64_t block, std::span<std::uint32_t> words) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  const auto low = static_cast<std::uint32_t>(seed);
  const auto high = static_cast<std::uint32_t>(seed >> 32);
  // Random123's rounds, on a block in each 64-bit lane. A word is the lane's low half; the
  // multiplication ignores what gathers in the high half.
  static_assert(std::endian::native == std::endian::little);
  constexpr hn::ScalableTag<std::uint64_t> d;
  constexpr hn::ScalableTag<std::uint32_t> halves;
  constexpr std::size_t lanes = hn::MaxLanes(d);
  for (; words.size() >= lanes * block_words; words = words.subspan(lanes * block_words)) {
    auto w0 = hn::Add(hn::Set(d, block), hn::Iota(d, 0));
    auto w1 = hn::ShiftRight<32>(w0);
    auto w2 = hn::Zero(d);
    auto w3 = hn::Zero(d);
    for (std::uint32_t round = 0; round < philox_rounds; ++round) {
      const auto p0 = hn::MulEven(hn::BitCast(halves, w0), hn::Set(halves, PHILOX_M4x32_0));
      const auto p1 = hn::MulEven(hn::BitCast(halves, w2), hn::Set(halves, PHILOX_M4x32_1));
      w0 = hn::Xor(hn::Xor(hn::ShiftRight<32>(p1), w1), hn::Set(d, low + round * PHILOX_W32_0));
      w2 = hn::Xor(hn::Xor(hn::ShiftRight<32>(p0), w3), hn::Set(d, high + round * PHILOX_W32_1));
      w1 = p1;
      w3 = p0;
    }
    const auto first =
        hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<32>(w1)), hn::BitCast(halves, w0));
    const auto second =
        hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<32>(w3)), hn::BitCast(halves, w2));
    hn::StoreInterleaved2(hn::BitCast(d, first), hn::BitCast(d, second), d,
                          reinterpret_cast<std::uint64_t*>(words.data()));
    block += lanes;
  }
#endif

  for (; !words.empty(); words = words.subspan(block_words), ++block) {
    std::copy_n(philox_block(seed, block).v, block_words, words.begin());
  }
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(fill_blocks);

void philox(std::uint64_t seed, std::uint64_t first_block, std::span<std::uint32_t> words) {
  HWY_DYNAMIC_DISPATCH(fill_blocks)(seed, first_block, words);
}

}  // namespace plait::detail
#endif
