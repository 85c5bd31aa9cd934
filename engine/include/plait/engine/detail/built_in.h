#pragma once

// A *built-in* operation is Plait's own work on the CPU's compute lane. It runs no user code and
// waits for nothing, so no program can tell when or where it runs. That lets the engine run it at
// the call, or put it off. This is not part of the supported interface.

#include <chrono>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>

#include "plait/engine.h"

namespace plait::detail {

struct BuiltInOptions {
  std::string_view name = {};
  std::source_location site = {};
  /// Roughly how long it takes on one core.
  std::chrono::nanoseconds work = {};
};

/// Pushes a built-in operation. It waits and throws as `Engine::push` does.
void push_built_in(Engine& engine, AccessList accesses, Body body, const BuiltInOptions& options);

/// Runs `body` on the calling thread, as an operation that was pushed now. Returns false, having
/// done nothing, if it would have to wait or this thread may not run it. If it `catches_up`, it
/// first closes the deferred work that is in the way, and runs that too if it is brief and ready.
[[nodiscard]] bool run_if_ready(Engine& engine, AccessList accesses,
                                FunctionRef<void(Context&)> body, const BuiltInOptions& options,
                                bool catches_up);

/// Calls `work` under the order lock, in place of a built-in operation that writes at most the
/// first variable. Returns false, having done nothing, where `run_if_ready` would; during a trace;
/// and if a variable has failed or is of another engine than the first.
[[nodiscard]] bool run_under_lock(AccessList accesses, FunctionRef<void()> work);

/// Built-in work that a thread has put off. The engine *closes* it, and pushes it as one operation,
/// before any conflicting use of its variables, and once it has not grown for a while.
class Deferred {
 public:
  Deferred() = default;
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;
  virtual ~Deferred() = default;

  /// Called under a lock of the engine's, on any thread. If the push then runs out of memory, the
  /// work stays open and is closed again later. The name must last until then.
  [[nodiscard]] virtual BuiltInOptions close(bool traced) = 0;
  /// Does the work, even if an input has failed. Only `run_step` fails or heals a variable.
  virtual void run(Context& context) = 0;
};

/// Adds to deferred `work`, which it must first make if that is null. Bit `i` of `first_uses` says
/// that the work does not yet name the variable of access `i`. It runs under a lock of the
/// engine's. It returns false if the work is full, and then has no effect, nor if it throws.
using AddDeferred = FunctionRef<bool(std::unique_ptr<Deferred>& work, std::uint32_t first_uses)>;

/// Has `add` put these accesses off, as part of the calling thread's deferred work. They count as
/// pushed now, and their variables stay alive. Returns false, having done nothing, if they must be
/// pushed instead: in a body, under a schedule that is not parallel, or while pushes are held back.
[[nodiscard]] bool defer(Engine& engine, AccessList accesses, AddDeferred add);

/// Whether the program has dropped the variable of a deferred access.
[[nodiscard]] bool is_dropped(const Access& access) noexcept;

/// Closes every thread's deferred work.
void close_deferred(Engine& engine);

/// For tests that look at what is deferred together: time alone no longer closes any.
void stop_idle_timer(Engine& engine) noexcept;

/// Runs or skips one `step` of deferred work, and fails or heals only that step's outputs, as if it
/// were an operation. Returns whether it succeeded.
bool run_step(Context& context, AccessList accesses, FunctionRef<void()> step,
              std::string_view name);

}  // namespace plait::detail
