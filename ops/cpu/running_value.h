#pragma once

// A combined loop for arithmetic in which each operator takes the result of the one before, as in a
// sum of shifted views or a polynomial. That *running value* stays in registers.

#include <cstddef>
#include <cstdint>
#include <span>

#include "plait/ops/dtype.h"

namespace plait::detail {

/// What happens to the running value.
struct Term {
  enum Action : std::uint8_t { load, add, multiply, subtract, subtract_from, divide, divide_into };

  const std::byte* operand;
  Action action;
  bool is_constant;  ///< Otherwise the operand is packed.
};

/// Sets the first elements of `result`, of `count` at most, and returns how many. They have the
/// bits that the operators' own loops give. It leaves a short run to those loops, and the rest of a
/// run from near a NaN on, since which of two NaNs an instruction passes on is the compiler's
/// choice. The first term must load. An operand may be the result, but not overlap it otherwise.
using RunningLoop = std::int64_t (*)(std::span<const Term> terms, std::byte* result,
                                     std::int64_t count);

/// For float32 or float64.
[[nodiscard]] RunningLoop running_loop(DType dtype);

}  // namespace plait::detail
