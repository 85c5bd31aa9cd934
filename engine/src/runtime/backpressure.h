#pragma once

#include <atomic>
#include <cstdint>

#include "plait/engine/detail/backpressure.h"
#include "runtime/dispatcher.h"

namespace plait::detail {

/// How far pushes may get ahead of the work. A pusher sleeps at `max_pending`, and when closures
/// are filling memory. Past a window of short bodies, it helps to run them.
class Backpressure {
 public:
  Backpressure(const Settings& settings, const Atomic<Stage>& stage, DependencyTracker& tracker,
               Dispatcher& dispatcher) noexcept;

  /// Returns when a push of this priority may go on. It may unlock meanwhile.
  void admit(OrderLock& lock, int priority) PLAIT_ORDERED {
    if (tracker_.pushed() >= check_at_) [[unlikely]]
      check(lock, priority);
  }
  /// Sleeps while `over(stretch)`, by the rule in plait/engine/detail/backpressure.h. It looks
  /// again after about `batch` operations have ended.
  void hold_back(FunctionRef<bool(double)> over, std::uint64_t batch, FunctionRef<bool()> pressing);

  /// A pending operation that is suspended does not count.
  void count_suspension() noexcept { suspensions_.fetch_add(1); }
  void count_resumption() noexcept { resumptions_.fetch_add(1); }
  /// For the child of a `fork`, where none is suspended and no timer runs.
  void restart(const OrderLock&) noexcept PLAIT_ORDERED {
    resumptions_ = suspensions_.load();
    awaits_trim_ = false;
  }
  /// Has the engine free its surplus records, if it has any, once it is idle.
  void schedule_trim(const OrderLock& lock) noexcept PLAIT_ORDERED;
  /// The next burst is to start the timer for trimming again.
  void note_trimmed(const OrderLock& lock) noexcept PLAIT_ORDERED {
    awaits_trim_ = tracker_.has_surplus(lock);
  }

  [[nodiscard]] Clock::duration time_throttled() const noexcept {
    return Clock::duration(throttled_.load(std::memory_order_relaxed));
  }

 private:
  /// How often an operation has ended or suspended.
  [[nodiscard]] std::uint64_t progress() const noexcept {
    return tracker_.finished() + suspensions_.load();
  }
  [[nodiscard]] std::uint64_t backlog() const noexcept {
    const std::uint64_t done = progress();  // First, so that the result is never too low.
    return tracker_.pushed() + resumptions_.load() - done;
  }
  void check(OrderLock& lock, int priority) PLAIT_ORDERED;
  [[nodiscard]] bool exempt(const OrderLock& lock) noexcept PLAIT_ORDERED;
  void help(int priority);
  [[nodiscard]] double stretch(const OrderLock& lock) noexcept PLAIT_ORDERED;
  [[nodiscard]] Clock::duration patience_for(FunctionRef<bool()> pressing);
  void give_way(Clock::time_point still_since) noexcept;
  void count_time(Clock::duration time) noexcept {
    throttled_.fetch_add(time.count(), std::memory_order_relaxed);
  }

  const Settings& settings_;
  const Atomic<Stage>& stage_;
  DependencyTracker& tracker_;
  Dispatcher& dispatcher_;
  const std::uint64_t window_;

  std::uint64_t check_at_ PLAIT_GUARDED_BY(order_lock) = 0;  ///< A count of pushes.
  bool awaits_trim_ PLAIT_GUARDED_BY(order_lock) = false;
  ClosureLimit closures_;
  /// The limits are raised by `factor`, until the work that had stalled moves.
  struct {
    double factor = 1;
    OpRef oldest = {};
    std::uint64_t pending = 0;
    Clock::time_point at;
  } stall_ PLAIT_GUARDED_BY(order_lock);
  std::atomic<Clock::rep> throttled_ = 0;
  alignas(cache_padding) Atomic<std::uint64_t> suspensions_ = 0;
  Atomic<std::uint64_t> resumptions_ = 0;
};

}  // namespace plait::detail
