#pragma once

#include <pthread.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>

#include "base/event_count.h"
#include "base/lock.h"
#include "platform/settings.h"
#include "sched/executor.h"

namespace plait::detail {

/// Plain threads that each call one function when asked. They start on demand, with the engine's
/// cores and floating-point modes. All but the last end when they have been idle for a while.
class ThreadPool {
 public:
  ThreadPool(const Settings& settings, Runner& runner, const char* name,
             std::function<void()> function)
      : settings_(settings), runner_(runner), name_(name), function_(std::move(function)) {}

  /// Has a thread that is not in the function call it once. If the system gives no new thread, the
  /// call waits for an old one or for `retry`.
  void call() noexcept;
  /// Asks again for threads that the system refused, and returns whether any is still lacking. If
  /// the caller will `stand_in`, it then calls the function itself.
  bool retry(bool stand_in) noexcept;
  [[nodiscard]] bool short_of_threads() const noexcept { return refused_.load(); }
  /// Waits for the calls in progress, and drops the others.
  void stop() noexcept;

  /// Whether the calling thread belongs to any pool.
  [[nodiscard]] static bool is_member() noexcept { return member; }

 private:
  struct Thread {
    ThreadPool* pool = nullptr;
    Thread* next = nullptr;  ///< Among the idle, or the spare.
    bool called = false;
    EventCount wake_up;
  };

  bool start() noexcept PLAIT_REQUIRES(mutex_);
  void serve(Thread& self) noexcept;
  bool await_call(Thread& self) noexcept PLAIT_REQUIRES(mutex_);

  static inline constinit thread_local bool member = false;
  const Settings& settings_;
  Runner& runner_;
  const char* name_;
  std::function<void()> function_;

  Mutex mutex_;
  EventCount ended_;  ///< Notified when a thread ends.
  std::deque<Thread> threads_ PLAIT_GUARDED_BY(mutex_);
  /// The last to become idle is called first, so that the others can end.
  Thread* idle_ PLAIT_GUARDED_BY(mutex_) = nullptr;
  Thread* spare_ PLAIT_GUARDED_BY(mutex_) = nullptr;
  int alive_ PLAIT_GUARDED_BY(mutex_) = 0;
  bool stopped_ PLAIT_GUARDED_BY(mutex_) = false;
  /// A thread that ends joins the one that ended before it, and `stop` joins the last.
  std::optional<pthread_t> last_ended_ PLAIT_GUARDED_BY(mutex_);
  Atomic<bool> refused_ = false;        ///< Whether the system refused the last thread.
  Atomic<std::size_t> unanswered_ = 0;  ///< Calls that got no thread. Written under the mutex.
};

}  // namespace plait::detail
