#pragma once

#include <cstdint>

#include "plait/ops/array.h"
#include "portable/functors.h"

namespace plait::detail {

/// Sets the row-major `result` to the sums or products of a complex `x`. Bit `i` of `axes` says
/// whether axis `i` is reduced.
void launch_complex_fold(const char* name, const Array& result, const Array& x, std::uint64_t axes,
                         Fold fold);

}  // namespace plait::detail
