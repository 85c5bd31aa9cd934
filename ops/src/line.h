#pragma once

#include <span>

#include "cpu/map_kernel.h"

namespace plait::detail {

/// Runs an elementwise loop as `run_briefly` does, if each operand is evenly spaced. Most small
/// calls are such *lines*, and to make a `MapKernel` would take longer than their loop does.
[[nodiscard]] bool run_line(const MapKernel::Params& params,
                            std::span<const MapKernel::Operand> operands);

}  // namespace plait::detail
