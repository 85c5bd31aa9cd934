#pragma once

// For a layer whose operations end only if somebody polls a library, as MPI's do. It spares them
// every hand-off between threads. It is not part of the supported interface.

#include <source_location>

#include "plait/engine.h"

namespace plait::detail {

/// Pushes an operation whose body runs directly on whichever thread makes it ready. The body must
/// be brief, run no user code and wait for nothing. The options' lane must be compute.
void push_direct(Engine& engine, AccessList accesses, Body body, const PushOptions& options,
                 std::source_location site);

struct Poller {
  /// Called by a thread that waits or is far ahead, when it has no body to run. It holds no lock.
  /// Returns whether there was anything to poll for.
  bool (*poll)() noexcept;
  /// Called when a thread that polls goes to sleep (1) or wakes (-1).
  void (*count_sleepers)(int change) noexcept;
};

/// Sets the process's one poller, which must never be destroyed.
void set_poller(const Poller* poller) noexcept;

/// Whether all the engine's threads are running compute bodies, so that one that polls takes time
/// from them. It says no under the serial and shuffled schedules, so that their runs repeat.
[[nodiscard]] bool is_saturated(Engine& engine) noexcept;

/// Calls `work` without the calling thread's interpreter lock, if it holds one.
void without_interpreter(FunctionRef<void()> work);

}  // namespace plait::detail
