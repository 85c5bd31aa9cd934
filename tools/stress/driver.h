#pragma once

// What the scenarios ask of the CUDA driver directly, be it the real one or the tests' stand-in.
// Plait must have found a device first.

#include <cstddef>
#include <cstdint>
#include <functional>

#include "plait/engine.h"

namespace plait::stress {

/// Has the body's stream call `work` in its turn. It stands for a kernel that the checks can watch.
void call_on_stream(const Context& context, std::function<void()> work);

/// Queues a copy within the body's device.
void copy_on_stream(const Context& context, void* to, const void* from, std::size_t bytes);

/// Does nothing on a real driver.
void seed_stand_in(std::uint64_t seed, int max_delay_us);

/// The device and pinned memory that the stand-in has given out, or 0 on a real driver.
[[nodiscard]] std::size_t stand_in_bytes();

}  // namespace plait::stress
