#pragma once

#include <array>
#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "plait/ops/half.h"

namespace plait {

/// The type of an array's elements.
enum class DType : std::uint8_t {
  bool_,  // NOLINT(readability-identifier-naming): NumPy's spelling.
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// Prints its name, such as `float32`.
std::ostream& operator<<(std::ostream& stream, DType dtype);

namespace detail {

enum class Kind : std::uint8_t { boolean, signed_integer, unsigned_integer, real, complex };

struct DTypeInfo {
  std::string_view name;
  Kind kind;
  std::int64_t size;
  int digits;  ///< Integers of this many bits, sign aside, are exact.
};

// The table and the element types are both in the order of `DType`.
inline constexpr std::array<DTypeInfo, 15> dtype_table = {{
    {"bool", Kind::boolean, 1, 1},
    {"int8", Kind::signed_integer, 1, 7},
    {"int16", Kind::signed_integer, 2, 15},
    {"int32", Kind::signed_integer, 4, 31},
    {"int64", Kind::signed_integer, 8, 63},
    {"uint8", Kind::unsigned_integer, 1, 8},
    {"uint16", Kind::unsigned_integer, 2, 16},
    {"uint32", Kind::unsigned_integer, 4, 32},
    {"uint64", Kind::unsigned_integer, 8, 64},
    {"float16", Kind::real, 2, 11},
    {"bfloat16", Kind::real, 2, 8},
    {"float32", Kind::real, 4, 24},
    {"float64", Kind::real, 8, 53},
    {"complex64", Kind::complex, 8, 24},
    {"complex128", Kind::complex, 16, 53},
}};
using ElementTypes = std::tuple<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                                std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16,
                                BFloat16, float, double, std::complex<float>, std::complex<double>>;

[[nodiscard]] constexpr const DTypeInfo& info(DType dtype) {
  return dtype_table.at(static_cast<std::size_t>(dtype));
}

/// The bytes of an element, or of each part of a complex one.
[[nodiscard]] constexpr std::int64_t part_size(DType dtype) {
  return info(dtype).size / (info(dtype).kind == Kind::complex ? 2 : 1);
}

/// The position of `T` in `ElementTypes`, or past the end. Integers go by size, as `long` and
/// `long long` are different types. A plain `char` has no one sign.
template <class T, std::size_t index = 0>
consteval std::size_t element_index() {
  if constexpr (std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char> &&
                sizeof(T) <= 8) {
    return static_cast<std::size_t>(std::is_signed_v<T> ? DType::int8 : DType::uint8) +
           std::countr_zero(sizeof(T));
  } else if constexpr (index == dtype_table.size()) {
    return index;
  } else {
    return std::same_as<T, std::tuple_element_t<index, ElementTypes>>
               ? index
               : element_index<T, index + 1>();
  }
}

/// Returns `visitor(std::type_identity<T>())` for the element type `T` of `dtype`.
template <std::size_t index = 0, class Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  if constexpr (index + 1 < dtype_table.size()) {
    if (static_cast<std::size_t>(dtype) != index) return visit_dtype<index + 1>(dtype, visitor);
  }
  return visitor(std::type_identity<std::tuple_element_t<index, ElementTypes>>());
}

/// Whether `to` holds every value of `from` exactly.
[[nodiscard]] bool holds_exactly(DType to, DType from);

}  // namespace detail

/// A C++ type that some dtype stores, const or not.
template <class T>
concept Element = (detail::element_index<std::remove_const_t<T>>() < detail::dtype_table.size());

template <Element T>
inline constexpr DType dtype_of =
    static_cast<DType>(detail::element_index<std::remove_const_t<T>>());

/// The dtype that `a` and `b` promote to: the smallest that holds every value of both, or else
/// float64 or complex128.
[[nodiscard]] DType result_type(DType a, DType b);

/// The bytes of one element.
[[nodiscard]] constexpr std::int64_t item_size(DType dtype) { return detail::info(dtype).size; }

}  // namespace plait
