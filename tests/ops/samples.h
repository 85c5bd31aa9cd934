#pragma once

// Random arrays for property tests, and the plain view of an array that references work on.

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "plait/ops.h"

namespace plait::testing {

/// Holds every value of every real dtype.
using Number = long double;
using Numbers = std::vector<Number>;
using Ints = std::vector<std::int64_t>;

inline constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

/// A shape, and elements in row-major order.
struct Plain {
  /// Reads `x` by its strides, with none of the operators' code.
  static Plain of(const Array& x);

  /// The element at the last of these indices, ignoring those of axes of length 1.
  [[nodiscard]] Number at(const Ints& index) const;
  [[nodiscard]] Number& at(const Ints& index);

  Shape shape;
  Numbers values = {};
};

/// The elements of `shape` in row-major order, each from its index.
Plain tabulate(const Shape& shape, const std::function<Number(const Ints&)>& element);

/// As a real is rounded to a floating-point dtype. Other dtypes must hold `value` already.
Number rounded(Number value, DType dtype);

/// Whether the shapes and elements are equal, NaN to NaN, to within `ulps` of a real dtype. At 0
/// ulps, zeros must agree in sign too if `signed_zeros`.
::testing::AssertionResult matches(const Array& actual, const Plain& expected, double ulps = 0,
                                   bool signed_zeros = false);

/// Whether `actual` has this dtype and one axis, or none, of these values.
::testing::AssertionResult holds(const Array& actual, DType dtype, const Numbers& expected);

/// The message of the `Cause` that waiting for `result` throws, inside its `OpError`.
template <class Cause>
std::string failure_of(const Array& result) {
  try {
    default_engine().wait(result);
  } catch (const OpError& error) {
    try {
      std::rethrow_exception(error.cause());
    } catch (const Cause& cause) {
      return cause.what();
    }
  }
  return "no failure";
}

bool is_real(DType dtype);

/// The dtype, shape and strides, for a failure's message.
std::string describe(const Array& x);

enum class Values : std::uint8_t {
  small,  ///< Whole numbers from -3 to 3, whose sums are exact.
  wide,   ///< The dtype's extremes and special values among all magnitudes.
};

/// A seeded source of arrays. It runs each test once for each vector target that the library was
/// built for and the processor has.
class EveryTarget : public ::testing::TestWithParam<std::int64_t> {
 public:
  static std::vector<std::int64_t> targets();
  static std::string name(const ::testing::TestParamInfo<std::int64_t>& target);

 protected:
  void SetUp() override;
  void TearDown() override;

  /// From `low` to `high`, both included.
  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }
  bool one_in(int count) { return pick(1, count) == 1; }

  /// Any but a complex one.
  DType any_dtype() { return static_cast<DType>(pick(0, static_cast<int>(DType::float64))); }
  /// Up to rank 4, sometimes empty, and sometimes longer than a few vectors.
  Shape any_shape(int least_rank = 0);
  /// One that broadcasts to `shape`.
  Shape part_of(const Shape& shape);

  /// A writable array: often packed, or else with axes permuted, stepped and reversed.
  Array sample(const Shape& shape, DType dtype, Values values);
  /// As `sample`, but sometimes a broadcast.
  Array input(const Shape& shape, DType dtype, Values values);

  std::mt19937_64& random() { return random_; }

 private:
  Array packed_sample(const Shape& shape, DType dtype, Values values);

  std::mt19937_64 random_{20240229};
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a name.
#define PLAIT_ON_EVERY_TARGET(Suite)  \
  using Suite = testing::EveryTarget; \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(Suite::targets()), Suite::name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace plait::testing
