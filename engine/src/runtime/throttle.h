#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/dispatcher.h"

namespace plait::detail {

/// Backpressure: how far pushes may get ahead of the work.
///
/// A pusher may always have a window of pending operations, and more while they took it little time
/// to make and the executor gains by seeing them. Past that it helps. At `max_pending` it sleeps.
class Throttle {
 public:
  Throttle(const Settings& settings, const Atomic<Stage>& stage, DependencyTracker& tracker,
           Dispatcher& dispatcher) noexcept;

  /// Returns when a push of this priority may go on. It may unlock meanwhile.
  void admit(OrderLock& lock, int priority) PLAIT_ORDERED {
    if (tracker_.pushed() >= check_at_) [[unlikely]]
      check(lock, priority);
  }
  /// As `detail::throttle`. It looks again after about `batch` operations. If nothing has moved
  /// since the last look, and the sleep is `in_vain`, the limits double at once.
  void sleep_while(FunctionRef<bool(double)> over, std::uint64_t batch,
                   FunctionRef<bool()> in_vain);

  /// A pending operation that is suspended does not count.
  void count_suspension() noexcept { suspensions_.fetch_add(1); }
  void count_resumption() noexcept { resumptions_.fetch_add(1); }
  /// In the child of a `fork`, none is.
  void restart() noexcept { resumptions_ = suspensions_.load(); }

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
  void grant(OrderLock& lock, int priority) PLAIT_ORDERED;
  [[nodiscard]] bool exempt(const OrderLock& lock) noexcept PLAIT_ORDERED;
  [[nodiscard]] std::uint64_t allowance() noexcept PLAIT_ORDERED;
  [[nodiscard]] std::uint64_t catch_up(int priority);
  [[nodiscard]] double limit_factor(const OrderLock& lock) noexcept PLAIT_ORDERED;
  void double_limits(Clock::time_point still_since) noexcept;
  void count_time(Clock::time_point since) noexcept;

  const Settings& settings_;
  const Atomic<Stage>& stage_;
  DependencyTracker& tracker_;
  Dispatcher& dispatcher_;
  const std::uint64_t window_;

  // These two are counts of pushes.
  std::uint64_t check_at_ PLAIT_GUARDED_BY(order_lock) = 0;
  std::uint64_t granted_until_ PLAIT_GUARDED_BY(order_lock) = 0;
  Clock::time_point checked_at_ PLAIT_GUARDED_BY(order_lock);
  std::uint64_t progress_then_ PLAIT_GUARDED_BY(order_lock) = 0;
  /// About how long the pending operations took to push.
  std::chrono::duration<double> time_ahead_ PLAIT_GUARDED_BY(order_lock){};
  /// Pushes that are let through when nothing could be done for them. It doubles each time.
  std::uint64_t blind_credit_ PLAIT_GUARDED_BY(order_lock) = 0;
  /// The limits are raised by `factor`, until the work that had stalled moves.
  struct {
    double factor = 1;
    Handle oldest = {};
    std::uint64_t pending = 0;
    Clock::time_point at;
  } stall_ PLAIT_GUARDED_BY(order_lock);
  std::atomic<Clock::rep> throttled_ = 0;
  alignas(apart) Atomic<std::uint64_t> suspensions_ = 0;
  Atomic<std::uint64_t> resumptions_ = 0;
};

}  // namespace plait::detail
