#pragma once

// Every call to oneTBB is in arena.cpp, which is built without ThreadSanitizer: stock oneTBB gives
// it false reports. That file tells the sanitizer of the hand-offs that oneTBB promises instead.

#include <sched.h>

#include <cstdint>
#include <memory>

#include "plait/engine/function_ref.h"

namespace plait::detail {

/// A call of `function(owner, subject, number)`, which must not throw.
struct ArenaTask {
  void (*function)(void* owner, void* subject, std::uint64_t number);
  void* owner;
  void* subject = nullptr;
  std::uint64_t number = 0;
};

/// A `tbb::task_arena`. Its tasks have the floating-point modes of the thread that made it, and no
/// cancellation from outside reaches them.
class Arena {
 public:
  /// It has slots for `workers` of oneTBB's, which keep to the cores of `binding` unless that is
  /// null, and for `others` threads besides.
  Arena(int workers, int others, const cpu_set_t* binding);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  /// All tasks must have returned.
  ~Arena();

  /// For a thread in the arena: runs tasks until the next `dismiss`, unless no longer `needed()`.
  /// Whoever makes that false must then call `dismiss`.
  void serve(FunctionRef<bool()> needed) noexcept;
  void dismiss() noexcept;
  /// Has oneTBB start its workers, which inherit the caller's signal mask.
  void start_workers() noexcept;

  /// For any thread. Such tasks start roughly in order.
  void enqueue(ArenaTask task) noexcept;
  /// For a thread in the arena, which takes its newest task next unless another has stolen it.
  void spawn(ArenaTask task) noexcept;
  /// Calls `work` inside the arena, which must have a slot free.
  void execute(FunctionRef<void()> work) noexcept;

  /// The calling thread's slot in the arena that it is in.
  [[nodiscard]] static unsigned slot() noexcept;
  /// Whether the calling thread is a oneTBB worker in any `Arena`, or is in `serve`.
  [[nodiscard]] static bool holds_this_thread() noexcept;
  /// Whether the calling thread is one of oneTBB's, or has ever used it.
  [[nodiscard]] static bool knows_this_thread() noexcept;
  /// For a thread that oneTBB knows: the `task_group_context` of its current task, or null.
  [[nodiscard]] static const void* task_context() noexcept;
  /// Calls `work`. While that waits in oneTBB, the thread takes up only tasks that `work` started.
  static void isolate(FunctionRef<void()> work) noexcept;
  /// Calls `work` in isolation on a thread that may be in a task of the host's. The host's
  /// cancellation does not reach `work`.
  static void isolate_from_host(FunctionRef<void()> work) noexcept;
  /// `tbb::parallel_for` over [0, count). `range` must not throw.
  static void parallel_for(std::int64_t count,
                           FunctionRef<void(std::int64_t, std::int64_t)> range) noexcept;

  struct Limit {
    int threads;       ///< How many oneTBB may use in the process. It has one worker fewer.
    bool set_by_host;  ///< Through `global_control`.
  };
  [[nodiscard]] static Limit limit() noexcept;

 private:
  struct State;
  State* state_;
};

/// A `tbb::task_group`.
class ArenaGroup {
 public:
  ArenaGroup();
  ArenaGroup(const ArenaGroup&) = delete;
  ArenaGroup& operator=(const ArenaGroup&) = delete;
  ~ArenaGroup();

  /// Spawns `task`, which the `wait` of `outer` covers too.
  void run(ArenaTask task, ArenaGroup& outer) noexcept;
  void wait() noexcept;

 private:
  struct State;
  State* state_;
};

}  // namespace plait::detail
