#pragma once

// What a test may ask of the stand-in driver. A real driver has none of it, so look these up with
// `dlsym`. Any thread may call them, even before `cuInit`.

#include <cstddef>
#include <cstdint>

extern "C" {

/// From now on, some pieces of work start up to `max_delay_us` late. It is 200 at first.
void stand_in_seed(std::uint64_t seed, int max_delay_us);

/// Has a driver function, named without `_v2`, return `result` once, after `skip` successes.
/// A `result` of 0 withdraws the request.
void stand_in_fail(const char* function, int skip, int result);

/// Queues a fault. Once `stream` reaches it, the device's queued work is dropped, and for the rest
/// of the process its calls return `result`. Its context can still be pushed and popped.
void stand_in_fault(void* stream, int result);

/// How often a driver function, named without `_v2`, has been called.
std::uint64_t stand_in_calls(const char* function);

/// Device -1 stands for pinned memory. Each capacity is 4 GiB at first.
void stand_in_set_capacity(int device, std::size_t bytes);
std::size_t stand_in_allocated(int device);
}
