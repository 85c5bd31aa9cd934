#pragma once

// What one engine does around a `fork`.

namespace plait::detail {

struct Core;

/// Holds back pushes from outside, or lets them go on.
void hold_pushes(Core& core, bool hold) noexcept;

/// Waits for the compute work that can run.
void drain_for_fork(Core& core) noexcept;

/// Fails what was pending on other threads, and starts afresh. Needs the order lock.
void restart_in_child(Core& core) noexcept;

}  // namespace plait::detail
