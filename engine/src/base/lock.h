#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/assert.h"
#include "base/atomic.h"
#include "base/spin.h"
#include "base/tsan.h"

namespace plait::detail {

/// A lock for short stretches. A thread that finds it taken spins, ever less eagerly so that the
/// holder keeps its cache lines, and then parks. No user code may run under one.
class PLAIT_LOCKING(capability("mutex")) AdaptiveLock {
 public:
  void lock() noexcept PLAIT_ACQUIRE() {
    if (!try_take()) [[unlikely]]
      contend();
    if constexpr (assertions_on) ++held;
    if (tsan::must_tell()) tell_locked();
  }
  void unlock() noexcept PLAIT_RELEASE() {
    PLAIT_ASSERT(held-- > 0);
    if (tsan::must_tell()) tell_unlocking();
    if (word_.exchange(free, std::memory_order_release) == contended) [[unlikely]]
      (void)wake_one();
  }

  /// Lets a thread that has parked have the lock first, and returns whether it was let go.
  bool yield() noexcept;

  /// Unlocks it in the child of a `fork`, where the holder may be gone.
  void reset() noexcept { word_.store(free); }

  /// ThreadSanitizer ignores what happens under a lock. From now on it also learns the order in
  /// which threads take this one, for data that they hand over under it.
  void show_to_sanitizer() noexcept { shown_ = true; }

  /// Whether the calling thread holds no such lock. Only a build with assertions counts them.
  [[nodiscard]] static bool none_held() noexcept { return held == 0; }

 private:
  static constexpr std::uint32_t free = 0, taken = 1, contended = 2;

  [[nodiscard]] bool try_take() noexcept {
    std::uint32_t expected = free;
    return word_.compare_exchange_strong(expected, taken, std::memory_order_acquire);
  }
  void contend() noexcept;
  void tell_locked() noexcept;
  void tell_unlocking() noexcept;
  /// Returns whether a thread was parked.
  [[nodiscard]] bool wake_one() noexcept;

  static inline constinit thread_local int held = 0;
  Atomic<std::uint32_t> word_ = free;
  Atomic<std::uint32_t> handovers_ = 0;  ///< How often a thread has taken it after parking.
  bool shown_ = false;
};

/// A lock for longer stretches, and for those with a system call.
class PLAIT_LOCKING(capability("mutex")) Mutex {
 public:
  void lock() PLAIT_ACQUIRE() { mutex_.lock(); }
  void unlock() PLAIT_RELEASE() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

/// A `std::unique_lock` that the thread-safety analysis can follow.
template <class Lock>
class PLAIT_LOCKING(scoped_lockable) Guard {
 public:
  explicit Guard(Lock& lock) noexcept PLAIT_ACQUIRE(lock) : lock_(lock) { lock_.lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() PLAIT_RELEASE() {
    if (held_) lock_.unlock();
  }

  void lock() noexcept PLAIT_ACQUIRE() {
    lock_.lock();
    held_ = true;
  }
  void unlock() noexcept PLAIT_RELEASE() {
    held_ = false;
    lock_.unlock();
  }

 private:
  Lock& lock_;
  bool held_ = true;
};

}  // namespace plait::detail
