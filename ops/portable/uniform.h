#pragma once

// From a random stream's words to uniformly distributed values.

#include <Random123/philox.h>

#include <algorithm>
#include <cstdint>

#include "portable/portable.h"

namespace plait::detail {

inline constexpr std::int64_t block_words = 4;
inline constexpr int philox_rounds = 10;

/// The words of the stream's block with this number.
PLAIT_PORTABLE inline philox4x32_ctr_t philox_block(std::uint64_t seed, std::uint64_t number) {
  return philox4x32_R(
      philox_rounds,
      {{static_cast<std::uint32_t>(number), static_cast<std::uint32_t>(number >> 32), 0, 0}},
      {{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)}});
}

/// A number in [0, 1): 24 bits from one word, or 53 from two.
template <std::int64_t count>
PLAIT_PORTABLE double unit(const std::uint32_t* words) {
  const double coarse = static_cast<std::int32_t>(words[0] >> 8) * 0x1p-24;
  return count == 1 ? coarse : coarse + static_cast<std::int32_t>(words[1] >> 3) * 0x1p-53;
}

struct UniformRange {
  /// Takes two words for a `double`, and one for a `float`.
  template <class Value>
  [[nodiscard]] PLAIT_PORTABLE Value at(const std::uint32_t* words) const {
    const auto value = static_cast<Value>(low + unit<sizeof(Value) / 4>(words) * width);
    return std::min(std::max(value, static_cast<Value>(least)), static_cast<Value>(most));
  }

  double low;
  double width;
  double least;  ///< The dtype's values at the ends of the range. Rounding could pass them.
  double most;
};

}  // namespace plait::detail
