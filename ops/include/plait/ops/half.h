#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace plait {

namespace detail {

/// A 16-bit binary floating-point number, for storage. Arithmetic is done on `float`.
template <int fraction_bits>
class Half {
 public:
  Half() noexcept = default;
  /// Rounds to nearest, ties to even.
  constexpr explicit Half(double value) noexcept : bits_(round(value)) {}

  constexpr operator float() const noexcept {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16;
    const std::uint32_t magnitude = bits_ & 0x7fffU;
    std::uint32_t wide = magnitude << (23 - fraction_bits);
    if constexpr (bias != 127) {
      if (magnitude >= infinity) {
        wide |= 0x7f800000U;
      } else if (magnitude >> fraction_bits != 0) {
        wide += (127U - bias) << 23;
      } else {
        wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude * smallest));
      }
    }
    return std::bit_cast<float>(sign | wide);
  }

 private:
  static constexpr unsigned bias = (1U << (14 - fraction_bits)) - 1;
  static constexpr unsigned infinity = 0x7fffU >> fraction_bits << fraction_bits;
  static constexpr double smallest =
      std::bit_cast<double>(std::uint64_t{1024 - bias - fraction_bits} << 52);

  static constexpr std::uint16_t round(double value) noexcept {
    const auto wide = std::bit_cast<std::uint64_t>(value);
    std::uint64_t bits = wide << 1 >> 1;
    const auto magnitude = std::bit_cast<double>(bits);
    if (bits > std::uint64_t{0x7ff} << 52) {
      bits = infinity | 1U << (fraction_bits - 1);
    } else if (magnitude < smallest * (1 << fraction_bits)) {
      // The last place of this sum is the smallest subnormal, so the addition does the rounding.
      constexpr double anchor = smallest * 0x1p52;
      bits =
          std::bit_cast<std::uint64_t>(magnitude + anchor) - std::bit_cast<std::uint64_t>(anchor);
    } else {
      constexpr int dropped = 52 - fraction_bits;
      bits -= std::uint64_t{1023 - bias} << 52;
      bits += (std::uint64_t{1} << (dropped - 1)) - 1 + (bits >> dropped & 1);
      bits = std::min<std::uint64_t>(bits >> dropped, infinity);
    }
    return static_cast<std::uint16_t>((wide >> 48 & 0x8000) | bits);
  }

  std::uint16_t bits_;
};

}  // namespace detail

/// The elements of `DType::float16` (IEEE binary16) and `DType::bfloat16`. Each is made explicitly
/// from a `double` and converts to `float`.
using Float16 = detail::Half<10>;
using BFloat16 = detail::Half<7>;

}  // namespace plait
