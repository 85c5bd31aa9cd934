#pragma once

// Conversion between dtypes.

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "plait/ops/detail/walk.h"

namespace plait::detail {

/// Reads an element. Any byte but 0 is a true `bool`, since foreign memory may hold any.
template <class T>
[[nodiscard]] T load(const std::byte* element) noexcept {
  if constexpr (std::same_as<T, bool>) {
    return *element != std::byte{0};
  } else {
    return *reinterpret_cast<const T*>(element);
  }
}

template <class T>
inline constexpr bool is_half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;
template <class T>
inline constexpr bool is_complex = info(dtype_of<T>).kind == Kind::complex;

/// As `static_cast`, but defined for every value: a real becomes the nearest integer towards zero
/// that `To` holds, and NaN becomes 0.
template <class To, class From>
[[nodiscard]] To convert(From value) noexcept {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (is_complex<To> && !is_complex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// The loop that sets operand 0, of dtype `to`, from operand 1. Throws `TypeError`, starting with
/// `caller`, from complex to anything else.
[[nodiscard]] Loop cast_loop(DType to, DType from, const char* caller);

/// Copies the elements at `source`, laid out as `layout`, to `destination` in row-major order, on
/// this thread.
void gather(void* destination, DType to, std::byte* source, const Strided& layout, DType from);

/// `array` itself if it is contiguous and of this dtype, and otherwise a copy that is.
[[nodiscard]] Array packed(const Array& array, DType dtype, const char* caller);

/// `source` itself, or a copy if an elementwise write to `target` could change an element of it
/// before that is read.
[[nodiscard]] Array unaliased(const Array& source, const Array& target, const char* caller);

}  // namespace plait::detail
