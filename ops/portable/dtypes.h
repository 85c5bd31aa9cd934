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

[[nodiscard]] constexpr bool is_complex(DType dtype) { return info(dtype).kind == Kind::complex; }

/// The dtype of a complex number's parts. Any other dtype stays as it is.
[[nodiscard]] constexpr DType part_dtype(DType dtype) {
  return dtype == DType::complex64    ? DType::float32
         : dtype == DType::complex128 ? DType::float64
                                      : dtype;
}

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

/// The dtype of a sum or a product of such elements.
[[nodiscard]] constexpr DType sum_dtype(DType dtype) {
  if (info(dtype).kind >= Kind::real) return dtype;
  return info(dtype).kind == Kind::unsigned_integer ? DType::uint64 : DType::int64;
}

/// Whether an operator with this rule has a vector loop, and a CUDA kernel, for `dtype`.
[[nodiscard]] constexpr bool computes_in(Rule rule, DType dtype) {
  if (dtype != loop_dtype(dtype) || is_complex(dtype)) return false;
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
  if (is_complex(dtype)) {
    fail<TypeError>(caller, "expected real numbers, not ", dtype);
  }
}

/// Scratch for `count` elements of any dtype that has loops.
template <std::int64_t count>
struct alignas(count < 8 ? 8 : 64) Elements {
  std::byte bytes[count * 8];
};

[[nodiscard]] constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}
[[nodiscard]] constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b == 0 ? 0 : 1);
}

}  // namespace plait::detail
