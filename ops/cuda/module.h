#pragma once

// Loads the kernels on a device, and queues them.

#include <cstdint>

#include "plait/engine/context.h"

namespace plait::detail::cuda {

/// Throws `Error`, starting with `caller`, if this build has no kernels.
void require_kernels(const char* caller);

/// Queues `count` steps of the kernel plait_`name` on the stream of `context`. `name` must last.
void queue_kernel(const Context& context, const char* name, std::int64_t count, void* params);

}  // namespace plait::detail::cuda
