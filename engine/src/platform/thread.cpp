#include "platform/thread.h"

#include <array>
#include <ctime>
#include <system_error>

#include "platform/machine.h"

namespace plait::detail {
namespace {

// A bit of a `SignalMask` for each. One more stands for all the real-time signals.
constexpr std::array process_signals = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                        SIGUSR2, SIGALRM, SIGCHLD, SIGCONT, SIGTSTP,
                                        SIGIO,   SIGURG,  SIGPWR,  SIGWINCH};

sigset_t current_signals() noexcept {
  sigset_t set{};
  pthread_sigmask(SIG_SETMASK, nullptr, &set);
  return set;
}

void apply(SignalMask mask, sigset_t set) noexcept {
  auto bits = static_cast<std::uint32_t>(mask);
  const auto change = [&](int signal) { ((bits & 1U) != 0 ? sigaddset : sigdelset)(&set, signal); };
  for (const int signal : process_signals) {
    change(signal);
    bits >>= 1U;
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) change(signal);
  pthread_sigmask(SIG_SETMASK, &set, nullptr);
}

}  // namespace

pthread_t start_thread(void* (*main)(void*), void* argument) {
  const ScopedSignalMask blocked(SignalMask::all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, main_stack_size());
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, main, argument);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return thread;
}

std::chrono::nanoseconds thread_time() noexcept {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Stack own_stack() noexcept {
  static constinit thread_local Stack stack = {};
  if (pthread_attr_t attributes;
      stack.size == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void* bottom = nullptr;
    pthread_attr_getstack(&attributes, &bottom, &stack.size);
    pthread_attr_destroy(&attributes);
    stack.bottom = reinterpret_cast<std::uintptr_t>(bottom);
  }
  return stack;
}

SignalMask signal_mask() noexcept {
  const sigset_t set = current_signals();
  std::uint32_t bits = 0;
  std::uint32_t bit = 1;
  for (const int signal : process_signals) {
    if (sigismember(&set, signal) == 1) bits |= bit;
    bit <<= 1U;
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
    if (sigismember(&set, signal) == 1) bits |= bit;
  }
  return SignalMask{bits};
}

void set_signal_mask(SignalMask mask) noexcept { apply(mask, current_signals()); }

ScopedSignalMask::ScopedSignalMask(SignalMask mask) noexcept : outer_(current_signals()) {
  apply(mask, outer_);
}

}  // namespace plait::detail
