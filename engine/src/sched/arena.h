#pragma once

#include <cstdint>

#include "plait/engine/function_ref.h"

namespace plait::detail {

/// A oneTBB arena. Every call to oneTBB is in this class's file, which is built without
/// ThreadSanitizer: stock oneTBB gives it false reports. No data passes through a task, only a
/// number, so there is no hand-off that the sanitizer would need to see.
class Arena {
 public:
  /// It has room for `workers` of oneTBB's, and for `others` threads besides.
  Arena(int workers, int others);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  /// Does not wait: tasks may run later, even while the process exits.
  ~Arena();

  /// Has one of oneTBB's workers call `task`, which must not throw.
  void enqueue(void (*task)(std::uint64_t), std::uint64_t argument);

  /// Calls `work` inside the arena. oneTBB's algorithms in there use the arena's idle workers. They
  /// take up no other task while they wait, and no cancellation from outside reaches them.
  void run(FunctionRef<void()> work) noexcept { run(call, &work); }
  /// The same, but in whichever arena the thread is in.
  static void isolate(FunctionRef<void()> work) noexcept { isolate(call, &work); }

  struct Limit {
    int threads;       ///< That oneTBB may use in the whole process. It has one worker fewer.
    bool set_by_host;  ///< Through `global_control`.
  };
  [[nodiscard]] static Limit limit() noexcept;

 private:
  // Plain pointers, since inline code would be shared with the sanitized files.
  static void call(void* work) { (*static_cast<FunctionRef<void()>*>(work))(); }
  void run(void (*function)(void*), void* argument) noexcept;
  static void isolate(void (*function)(void*), void* argument) noexcept;

  struct State;
  State* state_;
};

}  // namespace plait::detail
