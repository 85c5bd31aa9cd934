#pragma once

// Device and pinned memory. A device address lies in a range that the host cannot touch. Its bytes
// are in a heap block of the exact size, where the sanitizers watch them.

#include <cstddef>
#include <span>

#include "queues.h"

namespace stand_in {

/// Rewrites each word of a kernel's parameter that is a device address, and has `task` hold the
/// memory. Aborts at an address that a kernel in `context` could not use.
void translate(std::span<std::byte> parameter, const Context& context, Task& task);

}  // namespace stand_in
