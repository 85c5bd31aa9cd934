#pragma once

// Waiting without the kernel.

#include <chrono>
#include <cstddef>
#include <thread>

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
  // The builtin needs -mprfchw, though any x86-64 takes the instruction.
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Spins until `end` without touching shared memory. Returns the time.
inline Clock::time_point spin_until(Clock::time_point end) noexcept {
  for (;; relax()) {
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

}  // namespace plait::detail
