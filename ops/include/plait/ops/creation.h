#pragma once

// New arrays, and copies. A bad shape throws `ValueError`. Over the memory budget, each waits for
// pending work as a push does. `where` is an engine, a device or both.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <span>

#include "plait/ops/array.h"
#include "plait/ops/scalar.h"

namespace plait {

namespace detail {
[[nodiscard]] Array from_host(const void* values, std::size_t count, DType dtype,
                              const Shape& shape, Placement where);

/// A contiguous range of `T`, or of any element type if `T` is void.
template <class Range, class T>
concept RangeOf = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                  Element<std::ranges::range_value_t<Range>> &&
                  (std::same_as<T, void> || std::same_as<T, std::ranges::range_value_t<Range>>);
}  // namespace detail

/// Copies host values, in row-major order, before it returns. They must fill `shape` exactly.
template <class T = void, detail::RangeOf<T> Range>
[[nodiscard]] Array array(const Range& values, const Shape& shape,
                          Placement where = default_engine()) {
  return detail::from_host(std::ranges::data(values), std::ranges::size(values),
                           dtype_of<std::ranges::range_value_t<Range>>, shape, where);
}
template <Element T>
[[nodiscard]] Array array(std::initializer_list<T> values, const Shape& shape,
                          Placement where = default_engine()) {
  return array(std::span(values), shape, where);
}

/// Copies host values into an array with one axis, before it returns.
template <class T = void, detail::RangeOf<T> Range>
[[nodiscard]] Array array(const Range& values, Placement where = default_engine()) {
  return array(values, Shape{std::ranges::ssize(values)}, where);
}
template <Element T>
[[nodiscard]] Array array(std::initializer_list<T> values, Placement where = default_engine()) {
  return array(std::span(values), where);
}

/// An array with unspecified contents, for an operation to overwrite.
[[nodiscard]] Array empty(const Shape& shape, DType dtype = DType::float64,
                          Placement where = default_engine());

[[nodiscard]] Array zeros(const Shape& shape, DType dtype = DType::float64,
                          Placement where = default_engine());

[[nodiscard]] Array ones(const Shape& shape, DType dtype = DType::float64,
                         Placement where = default_engine());

/// Every element is `value`, whose own dtype is the default. Throws `ValueError` if an integer
/// dtype cannot hold it.
[[nodiscard]] Array full(const Shape& shape, Scalar value, std::optional<DType> dtype = {},
                         Placement where = default_engine());

/// Row-major arrays with the shape, engine and device of `x`, and by default its dtype.
[[nodiscard]] Array empty_like(const Array& x, std::optional<DType> dtype = {});
[[nodiscard]] Array zeros_like(const Array& x, std::optional<DType> dtype = {});
[[nodiscard]] Array ones_like(const Array& x, std::optional<DType> dtype = {});
[[nodiscard]] Array full_like(const Array& x, Scalar value, std::optional<DType> dtype = {});

/// `start`, `start + step` and so on, short of `stop`: by default int64 if all three are integers,
/// and otherwise float64. Throws `ValueError` for a step of 0, a length that is not finite, or a
/// value that an integer dtype cannot hold.
[[nodiscard]] Array arange(Scalar start, Scalar stop, Scalar step = 1,
                           std::optional<DType> dtype = {}, Placement where = default_engine());
[[nodiscard]] Array arange(Scalar stop, std::optional<DType> dtype = {},
                           Placement where = default_engine());

struct LinspaceOptions {
  /// Whether `stop` is the last value, or else the one after it.
  bool endpoint = true;
  /// An integer dtype rounds the values down.
  DType dtype = DType::float64;
};

/// `num` evenly spaced values from `start` to `stop`.
[[nodiscard]] Array linspace(double start, double stop, std::int64_t num,
                             const LinspaceOptions& options = {},
                             Placement where = default_engine());

struct EyeOptions {
  /// Unset means as many as there are rows.
  std::optional<std::int64_t> cols = {};
  /// The diagonal: above the main one if positive, below it if negative.
  std::int64_t k = 0;
  DType dtype = DType::float64;
};

/// A matrix with ones on a diagonal and zeros elsewhere.
[[nodiscard]] Array eye(std::int64_t rows, const EyeOptions& options = {},
                        Placement where = default_engine());

/// A contiguous, writable copy.
[[nodiscard]] Array copy(const Array& x);

/// A contiguous, writable copy in another dtype. Integers wrap; a real becomes the nearest integer
/// towards zero that the dtype holds, and NaN becomes 0. Complex to a real or an integer is a
/// `TypeError`.
[[nodiscard]] Array astype(const Array& x, DType dtype);

/// Sets the elements of `target` from `source`, broadcast and converted as by `astype`. If the two
/// overlap, the result is as if `source` were copied first.
void assign(const Array& target, const Array& source);

/// Sets every element of `target` to `value`. Throws as `full` does.
void assign(const Array& target, Scalar value);

}  // namespace plait
