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
  enum Action : std::uint8_t {
    load,
    add,
    multiply,
    subtract,
    subtract_from,
    divide,
    divide_into,
    // These have no operand.
    square,
    square_root,
    negate,
    drop_sign,
  };

  const std::byte* operand;
  std::int64_t line_stride;  ///< The bytes from one line of the operand to the next.
  Action action;
  bool is_constant;  ///< Along a line. Otherwise the operand is packed.
};

/// Where the running value goes: `count` lines of `length` packed elements, `stride` bytes apart.
struct ResultLines {
  std::byte* first;
  std::int64_t length, count, stride;
};

/// Sets the first elements of `result`, and returns how many. They have the bits that the
/// operators' own loops give. It leaves short lines to those loops, and all from near a NaN on,
/// since which of two NaNs an instruction passes on is the compiler's choice. The first term must
/// load. An operand may be the result, but not overlap it otherwise. It moves the terms' operands.
using RunningLoop = std::int64_t (*)(std::span<Term> terms, const ResultLines& result);

/// For float32 or float64.
[[nodiscard]] RunningLoop running_loop(DType dtype);

}  // namespace plait::detail
