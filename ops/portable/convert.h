#pragma once

// One element, read and converted.

#include <cmath>
#include <concepts>
#include <cstddef>
#include <limits>

#include "plait/ops/dtype.h"
#include "portable/portable.h"

namespace plait::detail {

/// Reads an element. Any byte but 0 is a true `bool`, since foreign memory may hold any.
template <class T>
[[nodiscard]] PLAIT_PORTABLE T load(const std::byte* element) noexcept {
  if constexpr (std::same_as<T, bool>) {
    return *element != std::byte{0};
  } else {
    return *reinterpret_cast<const T*>(element);
  }
}

template <class T>
inline constexpr bool is_half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;
template <class T>
inline constexpr bool is_complex_type = info(dtype_of<T>).kind == Kind::complex;

/// A conversion that is defined for every value: a real becomes the nearest integer towards zero
/// that `To` holds, and NaN becomes 0.
template <class To, class From>
[[nodiscard]] PLAIT_PORTABLE To convert(From value) noexcept {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (is_complex_type<From> && std::same_as<To, bool>) {
    return value != From();
  } else if constexpr (is_complex_type<To> && !is_complex_type<From>) {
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

}  // namespace plait::detail
