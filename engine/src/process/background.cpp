#include "process/background.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <memory>
#include <thread>
#include <utility>

#include "base/event_count.h"
#include "base/gil.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {
namespace {

// New ones are counted in one of these, while a wait empties the other.
constinit std::array<std::atomic<int>, 2> background_counts = {};
constinit std::atomic<unsigned> background_waits = 0;
constinit EventCount background_ended;

constinit thread_local std::atomic<int>* own_background_count = nullptr;
constinit thread_local bool has_awaited_background = false;

struct BackgroundThread {
  explicit BackgroundThread(std::atomic<int>& count) noexcept { own_background_count = &count; }
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { leave_background(); }
};

/// The engines' own hook comes too late for statics that were made after it, if the exit is not the
/// main thread's; and too early for a thread that a static's destructor begins. A hook that is
/// added during exit runs next, though only after the remaining globals of a shared library.
void have_exit_wait() noexcept {
  static constinit std::atomic<bool> hooked = false;
  if (!hooked.exchange(true) || has_awaited_background) (void)std::atexit(await_background);
  has_awaited_background = false;
}

}  // namespace

void destroy_in_background(std::unique_ptr<Resource> resource) noexcept {
  have_exit_wait();
  std::atomic<int>& count = own_background_count != nullptr
                                ? *own_background_count
                                : background_counts[background_waits % 2];
  ++count;
  try {
    std::thread([&count, doomed = std::move(resource)]() mutable {
      // The count lasts longer than any thread-local that the destructor makes.
      static thread_local const BackgroundThread counted(count);
      doomed = nullptr;
    }).detach();
  } catch (const std::exception&) {
    --count;
    background_ended.notify();
  }
}

void await_background() noexcept {
  leave_background();
  has_awaited_background = true;
  const std::atomic<int>& count = background_counts[background_waits++ % 2];
  const ScopedGilRelease gil;
  background_ended.wait_until([&] { return count == 0; });
}

void leave_background() noexcept {
  if (own_background_count == nullptr) return;
  --*own_background_count;
  own_background_count = nullptr;
  background_ended.notify();
}

void forget_background() noexcept {
  own_background_count = nullptr;
  for (std::atomic<int>& count : background_counts) count = 0;
}

}  // namespace plait::detail
