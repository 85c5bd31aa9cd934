#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/ops/elementwise.h"

namespace plait::detail {

/// Sets `count` packed elements at `data[0]` from those at `data[1]` and on. An input may be the
/// result itself, but not overlap it otherwise.
using PackedLoop = void (*)(std::byte* const* data, std::int64_t count);

/// The fastest loop on this processor, for a `loop_dtype` that the operator's rule gives.
[[nodiscard]] PackedLoop elementwise_loop(Elementwise id, DType dtype);

}  // namespace plait::detail
