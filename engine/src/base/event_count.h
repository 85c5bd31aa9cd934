#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <ctime>

#include "base/atomic.h"

namespace plait::detail {

/// Call `prepare_wait`, test the condition, then `wait`: any `notify` after the first step ends the
/// wait. The condition must be written under a lock or by a sequentially consistent step. Unlike a
/// condition variable, it is still sound in the child of a `fork`.
class EventCount {
 public:
  using Key = std::uint32_t;

  [[nodiscard]] Key prepare_wait() noexcept { return word_.fetch_or(has_waiters) | has_waiters; }

  /// May return early.
  void wait(Key key, std::chrono::nanoseconds at_most) noexcept {
    if (at_most.count() <= 0) return;
    const std::timespec timeout{at_most.count() / std::nano::den, at_most.count() % std::nano::den};
    syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, key, &timeout);
  }
  void wait(Key key) noexcept { syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, key, nullptr); }

  void wait_until(const auto& condition) noexcept {
    while (!condition()) {
      const Key key = prepare_wait();
      if (condition()) return;
      wait(key);
    }
  }

  /// Only reads, unless a thread waits.
  void notify() noexcept {
    Key seen = word_.load();
    // Adding one clears the flag. If the word has changed meanwhile, another thread has notified.
    if ((seen & has_waiters) != 0 && word_.compare_exchange_strong(seen, seen + 1))
      syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  static constexpr Key has_waiters = 1;
  Atomic<Key> word_ = 0;
};

/// A table of event counts for the whole process. An entry may be notified after the object that it
/// stands for has gone, which a member of that object could not be.
inline constinit std::array<EventCount, 4096> parking_lot;

[[nodiscard]] inline EventCount& parking_spot(std::uint64_t number) noexcept {
  return parking_lot[number % parking_lot.size()];
}
[[nodiscard]] inline EventCount& parking_spot(const void* object) noexcept {
  return parking_spot(reinterpret_cast<std::uintptr_t>(object) / alignof(std::max_align_t));
}

}  // namespace plait::detail
