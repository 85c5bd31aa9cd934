#include "base/tsan.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

namespace plait::detail::tsan {
namespace {

constinit thread_local bool ignores_end = false;
constinit pthread_key_t last_key{};

/// The sanitizer aborts if a thread or the process ends while it is ignoring.
void stop_ignoring_end() noexcept {
  if (std::exchange(ignores_end, false)) end_ignoring();
}

/// Asks for a second round of key destructors, so as to come after the first round of all others.
void on_key_destroyed(void* value) noexcept {
  if (value != &last_key) return stop_ignoring_end();
  pthread_setspecific(last_key, &ignores_end);
}

}  // namespace

// A thread's thread-locals are destroyed before its keys.
void ignore_end_of_thread() noexcept {
  static const bool ready =
      pthread_key_create(&last_key, on_key_destroyed) == 0 && std::atexit(stop_ignoring_end) == 0;
  if (!ready || gettid() == getpid()) return;
  static thread_local const struct AtEnd {
    ~AtEnd() {
      ignores_end = true;
      begin_ignoring();
      pthread_setspecific(last_key, &last_key);
    }
  } at_end;
}

}  // namespace plait::detail::tsan
