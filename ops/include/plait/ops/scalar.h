#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "plait/ops/dtype.h"

namespace plait {

/// A C++ number as an operator's argument. Like a Python number in NumPy 2, it is a boolean, an
/// integer or a real, but has no width of its own.
class Scalar {
 public:
  template <std::same_as<bool> T>
  Scalar(T value) noexcept : value_(value) {}
  Scalar(std::signed_integral auto value) noexcept : value_(std::int64_t{value}) {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  Scalar(T value) noexcept : value_(std::uint64_t{value}) {}
  Scalar(std::floating_point auto value) noexcept : value_(static_cast<double>(value)) {}

  /// The dtype that it takes on its own: bool, int64 (uint64 if too large for that) or float64.
  [[nodiscard]] DType dtype() const noexcept;

  /// Writes it at `element`, converted to `dtype`. Throws `ValueError`, starting with `caller`, if
  /// that is an integer type which cannot hold its whole part.
  void store(void* element, DType dtype, const char* caller) const;

 private:
  std::variant<bool, std::int64_t, std::uint64_t, double> value_;
};

}  // namespace plait
