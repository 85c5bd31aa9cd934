#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

#include "base/atomic.h"

namespace plait::detail {

/// Call `prepare_wait`, test the condition, then `wait`: any `notify` after the first step ends the
/// wait. Unlike a condition variable, it is still sound in the child of a `fork`.
class EventCount {
 public:
  using Key = std::uint32_t;

  [[nodiscard]] Key prepare_wait() const noexcept { return count_.load(); }

  /// May return early.
  void wait(Key key, std::chrono::nanoseconds at_most) noexcept {
    if (at_most.count() <= 0) return;
    const std::timespec timeout{at_most.count() / std::nano::den, at_most.count() % std::nano::den};
    syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, key, &timeout);
  }
  void wait(Key key) noexcept { syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, key, nullptr); }

  void notify() noexcept {
    count_.fetch_add(1);
    syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  Atomic<Key> count_ = 0;
};

}  // namespace plait::detail
