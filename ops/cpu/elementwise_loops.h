#pragma once

#include "plait/ops/detail/walk.h"
#include "plait/ops/elementwise.h"
#include "portable/dtypes.h"

namespace plait::detail {

/// The dtype of the CPU's elementwise loops that serve `dtype`.
[[nodiscard]] constexpr DType elementwise_dtype(DType dtype) {
  return is_real(dtype) ? loop_dtype(dtype) : dtype;
}

/// The fastest loop on this processor, for an `elementwise_dtype` that the operator's rule gives.
/// The result must be packed, and each input packed or with a step of 0. An input may be the result
/// itself, but not overlap it otherwise. An element's bits do not depend on its place in the run.
[[nodiscard]] Loop elementwise_loop(Elementwise id, DType dtype);

/// A vector loop with the values of `cast_loop` and the layout rules of `elementwise_loop`. Null
/// for all but the commonest conversions.
[[nodiscard]] Loop conversion_loop(DType to, DType from);

}  // namespace plait::detail
