#pragma once

// Loops exist for seven dtypes. The others are converted, a block at a time, to one that holds them
// exactly.

#include <cstddef>
#include <cstdint>

#include "plait/ops/detail/message.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/error.h"

namespace plait::detail {

[[nodiscard]] constexpr bool is_real(DType dtype) { return info(dtype).kind == Kind::real; }

[[nodiscard]] constexpr bool is_integer(DType dtype) {
  return info(dtype).kind == Kind::signed_integer || info(dtype).kind == Kind::unsigned_integer;
}

/// The dtype of the loops that serve `dtype`.
[[nodiscard]] constexpr DType loop_dtype(DType dtype) {
  switch (dtype) {
    case DType::int8:
    case DType::int16:
    case DType::uint16:
      return DType::int32;
    case DType::uint32:
      return DType::int64;
    case DType::float16:
    case DType::bfloat16:
      return DType::float32;
    default:
      return dtype;
  }
}

/// Whether an operator with this rule has a loop for `dtype`.
[[nodiscard]] constexpr bool computes_in(Rule rule, DType dtype) {
  if (dtype != loop_dtype(dtype) || info(dtype).kind == Kind::complex) return false;
  switch (rule) {
    case Rule::no_bool:
    case Rule::number:
      return dtype != DType::bool_;
    case Rule::integer:
      return is_integer(dtype);
    case Rule::bits:
      return !is_real(dtype);
    case Rule::quotient:
    case Rule::real:
      return is_real(dtype);
    case Rule::logical:
      return dtype == DType::bool_;
    default:
      return true;
  }
}

inline void refuse_complex(DType dtype, const char* caller) {
  if (info(dtype).kind == Kind::complex) {
    fail<TypeError>(caller, "expected real numbers, not ", dtype);
  }
}

/// Room for `count` elements of any dtype that has loops.
template <std::int64_t count>
struct alignas(count < 8 ? 8 : 64) Elements {
  std::byte bytes[count * 8];
};

[[nodiscard]] constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b == 0 ? 0 : 1);
}

}  // namespace plait::detail
