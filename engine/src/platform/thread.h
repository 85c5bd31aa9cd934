#pragma once

// Starting a thread, and what it inherits.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>

namespace plait::detail {

/// The `thread_number` of the process's main thread, or 0 if that has not asked.
inline constinit std::atomic<std::uint64_t> main_thread_number = 0;

/// Never reused, unlike a `std::thread::id`: a lease may outlive its thread.
[[nodiscard]] inline std::uint64_t thread_number() noexcept {
  static constinit std::atomic<std::uint64_t> count = 0;
  static constinit thread_local std::uint64_t number = 0;
  if (number == 0) [[unlikely]] {
    number = count.fetch_add(1, std::memory_order_relaxed) + 1;
    if (gettid() == getpid()) main_thread_number = number;
  }
  return number;
}

/// The processor time that the calling thread has used.
[[nodiscard]] std::chrono::nanoseconds thread_time() noexcept;

/// Starts a thread with as much stack as the main thread may have. It blocks the signals that are
/// sent to a whole process, which are for the host's threads. Throws `std::system_error`.
[[nodiscard]] pthread_t start_thread(void* (*main)(void*), void* argument);

struct Stack {
  std::uintptr_t bottom;
  std::size_t size;
};
/// The calling thread's stack, or zeros if the system does not say.
[[nodiscard]] Stack own_stack() noexcept;

/// Of the signals that are sent to a whole process, those that a thread blocks.
enum class SignalMask : std::uint32_t { none = 0, all = UINT32_MAX };
[[nodiscard]] SignalMask signal_mask() noexcept;
void set_signal_mask(SignalMask mask) noexcept;

/// While it lives, the calling thread has this mask, and so has any thread or process that it
/// starts.
class ScopedSignalMask {
 public:
  explicit ScopedSignalMask(SignalMask mask) noexcept;
  ScopedSignalMask(const ScopedSignalMask&) = delete;
  ScopedSignalMask& operator=(const ScopedSignalMask&) = delete;
  ~ScopedSignalMask() { pthread_sigmask(SIG_SETMASK, &outer_, nullptr); }

 private:
  sigset_t outer_{};
};

}  // namespace plait::detail
