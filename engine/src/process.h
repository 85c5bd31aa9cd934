#pragma once

// What the engines of a process have in common: their list, exit and fork.

#include <cstdint>
#include <memory>

namespace plait::detail {

struct Core;

/// Has `core` drained at exit and across `fork`, until it is forgotten.
void remember_engine(Core& core);
void forget_engine(Core& core) noexcept;

/// Call on a thread that will run bodies, since one of them may call `exit`.
void guard_exit(bool arena_worker = false) noexcept;

/// Null if the engine with this id is gone.
[[nodiscard]] std::shared_ptr<Core> find_engine(std::uint64_t id) noexcept;

/// Never returns if another thread's `exit` has ended the engines, unless this one is inside an
/// operation. An exception would abort a process that is about to end well.
void stop_here_if_exiting() noexcept;

[[nodiscard]] bool is_forking_thread() noexcept;
[[nodiscard]] bool is_forked_child() noexcept;

}  // namespace plait::detail
