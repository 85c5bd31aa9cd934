#pragma once

// `launch` for the operators on the CPU that can share a pass.

#include <cstdint>
#include <span>

#include "cpu/map_kernel.h"
#include "cpu/reducer.h"

namespace plait::detail {

enum class Target : std::uint8_t {
  existing,
  fresh,  ///< The operator has just made it.
};

/// The result must overlap no input, unless it is that input. Unless the loop `may_fail`, it may
/// run in any order with other operators' loops, or not at all if nobody sees its result.
void launch_map(const char* name, const MapKernel::Params& params,
                std::span<const MapKernel::Operand> operands, Target target, bool may_fail = false);

/// `result` is fresh. Bit `i` of `axes` says whether axis `i` is reduced.
void launch_reduction(const char* name, const Array& result, const Array& x, std::uint64_t axes,
                      const Reducer::Params& params);

}  // namespace plait::detail
