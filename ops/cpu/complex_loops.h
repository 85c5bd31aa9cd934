#pragma once

#include "plait/ops/detail/walk.h"
#include "plait/ops/elementwise.h"

namespace plait::detail {

/// As `elementwise_loop`, for a complex dtype. Null if the operator takes only real numbers.
[[nodiscard]] Loop complex_loop(Elementwise id, DType dtype);

}  // namespace plait::detail
