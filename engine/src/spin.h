#pragma once

// The engine's ways to wait: spinning, a lock for a few instructions, and a futex.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>
#include <thread>

#include "yields.h"

namespace plait::detail {

using Clock = std::chrono::steady_clock;

/// Data that different threads write is kept this far apart: two lines, as they are fetched in
/// pairs.
inline constexpr std::size_t apart = 128;

inline void relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

inline void prefetch_to_write(const void* address) noexcept {
#if defined(__x86_64__)
  asm("prefetchw (%0)"
      :
      : "r"(address));  // The builtin needs -mprfchw, though any x86-64 takes it.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Spins for `length` without touching shared memory. Returns the time.
inline Clock::time_point spin_for(Clock::duration length) noexcept {
  for (const Clock::time_point end = Clock::now() + length;; relax()) {
    if (const Clock::time_point now = Clock::now(); now >= end) return now;
  }
}

/// Each call waits longer. It ends in sleeps, so that a thread that has lost its core gets it back.
/// It never yields: on a loaded machine that gives away a whole time slice.
class Backoff {
 public:
  void operator()() noexcept {
    if (round_ < 7) {
      for (int i = 0; i < 4 << round_; ++i) relax();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(round_ < 200 ? 30 : 1000));
    }
    if (round_ < 200) ++round_;
  }

 private:
  int round_ = 0;
};

/// Unlocking is a plain store, and under contention the holder tends to keep its cache lines.
class SpinLock {
 public:
  void lock() noexcept {
    if (locked_.exchange(true)) [[unlikely]]
      contend();
  }
  void unlock() noexcept { locked_.store(false, std::memory_order_release); }

  /// Returns once it has seen the lock free. Like `lock` it is sequentially consistent, so each
  /// holder either sees what the caller stored before, or has its own stores seen.
  void pass() const noexcept {
    for (Backoff backoff; locked_.load();) backoff();
  }

 private:
  [[gnu::noinline]] void contend() noexcept {
    Backoff backoff;
    while (locked_.load(std::memory_order_relaxed) || locked_.exchange(true)) backoff();
  }

  Atomic<bool> locked_ = false;
};

/// Take a ticket, test the condition, then sleep: a `notify` after the ticket ends the sleep.
/// Unlike a condition variable, it is still sound in the child of a `fork`.
class Signal {
 public:
  [[nodiscard]] std::uint32_t ticket() const noexcept { return count_.load(); }

  /// May return early.
  void sleep(std::uint32_t ticket, std::chrono::nanoseconds at_most) noexcept {
    if (at_most.count() <= 0) return;
    const std::timespec timeout{at_most.count() / std::nano::den, at_most.count() % std::nano::den};
    syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, ticket, &timeout);
  }

  void notify() noexcept {
    count_.fetch_add(1);
    syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  Atomic<std::uint32_t> count_ = 0;
};

}  // namespace plait::detail
