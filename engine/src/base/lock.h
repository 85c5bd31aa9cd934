#pragma once

#include <atomic>
#include <mutex>

#include "base/assert.h"
#include "base/atomic.h"
#include "base/spin.h"

namespace plait::detail {

/// A lock for a few instructions, which spins and then sleeps. Unlocking is a plain store, and
/// under contention the holder tends to keep its cache lines. No user code may run under one.
class PLAIT_LOCKING(capability("mutex")) SpinLock {
 public:
  void lock() noexcept PLAIT_ACQUIRE() {
    if (locked_.exchange(true)) [[unlikely]]
      contend();
    if constexpr (assertions_on) ++held;
  }
  void unlock() noexcept PLAIT_RELEASE() {
    PLAIT_ASSERT(held-- > 0);
    locked_.store(false, std::memory_order_release);
  }

  /// Returns once it has seen the lock free. Like `lock` it is sequentially consistent, so each
  /// holder either sees what the caller stored before, or has its own stores seen.
  void pass() const noexcept {
    for (Backoff backoff; locked_.load();) backoff();
  }

  /// For the child of a `fork`, where the holder may be gone.
  void reset() noexcept { locked_.store(false); }

  /// For assertions.
  [[nodiscard]] static bool none_held() noexcept { return held == 0; }

 private:
  [[gnu::noinline]] void contend() noexcept {
    Backoff backoff;
    while (locked_.load(std::memory_order_relaxed) || locked_.exchange(true)) backoff();
  }

  static inline constinit thread_local int held = 0;
  Atomic<bool> locked_ = false;
};

/// For longer stretches, and those with a system call.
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
