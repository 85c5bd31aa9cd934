#pragma once

// For a layer whose operations end only if somebody polls a library, as MPI's do. It spares them
// every hand-off between threads. It is not part of the supported interface.

#include <source_location>

#include "plait/engine.h"

namespace plait::detail {

/// As `Engine::push`, but the body runs on whichever thread makes it ready. It must be brief, run
/// no user code and wait for nothing. The options' lane must be compute.
void push_inline(Engine& engine, AccessList accesses, Body body, const PushOptions& options,
                 std::source_location site);

struct Poller {
  /// Called by a thread that waits or is far ahead, when it has no body to run. It holds no lock.
  /// Returns whether there was anything to poll for.
  bool (*poll)() noexcept;
  /// Such a thread has gone to sleep (1), and so polls no more, or has woken (-1).
  void (*count_sleepers)(int change) noexcept;
};

/// There is one for the process. It must last for good.
void set_poller(const Poller* poller) noexcept;

/// Whether all the engine's threads are running compute bodies, so that one that polls takes time
/// from them. It says no under the serial and shuffled schedules, so that their runs repeat.
[[nodiscard]] bool is_saturated(Engine& engine) noexcept;

/// Calls `work` without the calling thread's interpreter lock, if it holds one.
void without_interpreter(FunctionRef<void()> work);

}  // namespace plait::detail
