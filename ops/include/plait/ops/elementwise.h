#pragma once

// Elementwise operators, one for each row of table.h, in two forms:
//
//   Array add(a, b);           a new row-major array
//   void add(a, b, out);       into `out`, which the inputs must broadcast to and may overlap
//
// Inputs broadcast and promote as in NumPy 2. Shapes that do not broadcast, a read-only `out` and a
// number that an integer dtype cannot hold throw `ValueError`. A dtype that the operator does not
// take, or an `out` of a lower kind than the result, throws `TypeError`. Complex arithmetic
// runs on the CPU alone.

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "plait/ops/array.h"
#include "plait/ops/scalar.h"
#include "plait/ops/table.h"

namespace plait {

/// An operator's input. It borrows an array, so use it only as a parameter.
class ArrayOrScalar {
 public:
  ArrayOrScalar(const Array& array) noexcept : array_(&array) {}
  ArrayOrScalar(Scalar value) noexcept : scalar_(value) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  ArrayOrScalar(T value) noexcept : scalar_(value) {}
  template <std::floating_point T>
  ArrayOrScalar(std::complex<T> value) noexcept : scalar_(value) {}

  /// Null for a number.
  [[nodiscard]] const Array* array() const noexcept { return array_; }
  [[nodiscard]] const Scalar& scalar() const noexcept { return scalar_; }

 private:
  const Array* array_ = nullptr;
  Scalar scalar_ = false;
};

namespace detail {

/// The dtype that an operator computes in, given the dtype P that its inputs promote to.
enum class Rule : std::uint8_t {
  common,     ///< P.
  part,       ///< P. If P is complex, the result has the dtype of its parts.
  no_bool,    ///< P, which must not be bool.
  number,     ///< P, with int8 for bool.
  integer,    ///< P, with int8 for bool. P must not be floating-point.
  bits,       ///< P, which must not be floating-point.
  quotient,   ///< P if it is floating-point, or else float64.
  real,       ///< The smallest floating-point dtype that holds P.
  predicate,  ///< P. The result is bool.
  logical,    ///< bool.
  choice,     ///< P of all inputs but the first, which counts as bool.
};

enum class Elementwise : std::uint8_t {
#define PLAIT_ROW(name, ...) name,
  PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW
};

struct ElementwiseInfo {
  Elementwise id;
  const char* name;
  int arity;
  Rule rule;
  const char* description;
};

inline constexpr std::array elementwise_table = {
#define PLAIT_ROW(name, functor, arity, rule, description) \
  ElementwiseInfo{Elementwise::name, #name, arity, Rule::rule, description},
    PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW
};

[[nodiscard]] std::optional<Elementwise> find_elementwise(std::string_view name);

/// The two forms of any operator. They also throw `TypeError` for a wrong number of inputs.
[[nodiscard]] Array map(Elementwise id, std::span<const ArrayOrScalar> inputs);
void map(Elementwise id, std::span<const ArrayOrScalar> inputs, const Array& out);

}  // namespace detail

#define PLAIT_PARAMETERS_1 const Array& x
#define PLAIT_PARAMETERS_2 ArrayOrScalar a, ArrayOrScalar b
#define PLAIT_PARAMETERS_3 ArrayOrScalar a, ArrayOrScalar b, ArrayOrScalar c
#define PLAIT_INPUTS_1 \
  std::array { ArrayOrScalar(x) }
#define PLAIT_INPUTS_2 \
  std::array { a, b }
#define PLAIT_INPUTS_3 \
  std::array { a, b, c }
#define PLAIT_ROW(name, functor, arity, ...)                             \
  [[nodiscard]] inline Array name(PLAIT_PARAMETERS_##arity) {            \
    return detail::map(detail::Elementwise::name, PLAIT_INPUTS_##arity); \
  }                                                                      \
  inline void name(PLAIT_PARAMETERS_##arity, const Array& out) {         \
    detail::map(detail::Elementwise::name, PLAIT_INPUTS_##arity, out);   \
  }
PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW
#undef PLAIT_PARAMETERS_1
#undef PLAIT_PARAMETERS_2
#undef PLAIT_PARAMETERS_3
#undef PLAIT_INPUTS_1
#undef PLAIT_INPUTS_2
#undef PLAIT_INPUTS_3

[[nodiscard]] inline Array operator-(const Array& x) { return negative(x); }
[[nodiscard]] inline Array operator~(const Array& x) { return bitwise_invert(x); }

// `/` is true division and `%` has the sign of the divisor, as in Python.
#define PLAIT_OPERATOR(symbol, name)                                             \
  [[nodiscard]] inline Array operator symbol(ArrayOrScalar a, ArrayOrScalar b) { \
    return name(a, b);                                                           \
  }                                                                              \
  inline void operator symbol##=(const Array& a, ArrayOrScalar b) { name(a, b, a); }
PLAIT_OPERATOR(+, add)
PLAIT_OPERATOR(-, subtract)
PLAIT_OPERATOR(*, multiply)
PLAIT_OPERATOR(/, divide)
PLAIT_OPERATOR(%, remainder)
PLAIT_OPERATOR(&, bitwise_and)
PLAIT_OPERATOR(|, bitwise_or)
PLAIT_OPERATOR(^, bitwise_xor)
PLAIT_OPERATOR(<<, bitwise_left_shift)
PLAIT_OPERATOR(>>, bitwise_right_shift)
#undef PLAIT_OPERATOR

#define PLAIT_OPERATOR(symbol, name)                                             \
  [[nodiscard]] inline Array operator symbol(ArrayOrScalar a, ArrayOrScalar b) { \
    return name(a, b);                                                           \
  }
PLAIT_OPERATOR(==, equal)
PLAIT_OPERATOR(!=, not_equal)
PLAIT_OPERATOR(<, less)
PLAIT_OPERATOR(<=, less_equal)
PLAIT_OPERATOR(>, greater)
PLAIT_OPERATOR(>=, greater_equal)
#undef PLAIT_OPERATOR

}  // namespace plait
