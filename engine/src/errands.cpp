#include "errands.h"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "interpreter.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {
namespace {

// New errands are counted in one of these, while a wait empties the other.
constinit std::array<std::atomic<int>, 2> errand_counts = {};
constinit std::atomic<unsigned> errand_waits = 0;

constinit thread_local std::atomic<int>* own_errand_count = nullptr;
constinit thread_local bool has_awaited_errands = false;

struct Errand {
  explicit Errand(std::atomic<int>& count) noexcept { own_errand_count = &count; }
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand() { leave_errand(); }
};

/// The engines' own hook comes too late for statics that were made after it, if the exit is not the
/// main thread's; and too early for an errand that a static's destructor begins. A hook that is
/// added during exit runs next, though only after the remaining globals of a shared library.
void have_exit_wait() noexcept {
  static constinit std::atomic<bool> hooked = false;
  if (!hooked.exchange(true) || has_awaited_errands) (void)std::atexit(await_errands);
  has_awaited_errands = false;
}

}  // namespace

void destroy_in_background(std::unique_ptr<Resource> resource) noexcept {
  have_exit_wait();
  std::atomic<int>& count =
      own_errand_count != nullptr ? *own_errand_count : errand_counts[errand_waits % 2];
  ++count;
  try {
    std::thread([&count, doomed = std::move(resource)]() mutable {
      // It outlasts the thread-locals that the destructor makes.
      static thread_local const Errand errand(count);
      doomed = nullptr;
    }).detach();
  } catch (const std::exception&) {
    --count;
  }
}

void await_errands() noexcept {
  leave_errand();
  has_awaited_errands = true;
  const std::atomic<int>& count = errand_counts[errand_waits++ % 2];
  const Pause pause;
  while (count != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void leave_errand() noexcept {
  if (own_errand_count != nullptr) --*std::exchange(own_errand_count, nullptr);
}

void forget_errands() noexcept {
  own_errand_count = nullptr;
  for (std::atomic<int>& count : errand_counts) count = 0;
}

}  // namespace plait::detail
