#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "yields.h"

namespace plait::detail {

struct Core;

/// Threads that each call one job when asked. They start on demand and last until `stop`.
class PlainThreads {
 public:
  PlainThreads(Core& core, const char* name, std::function<void()> job)
      : core_(core), name_(name), job_(std::move(job)) {}

  /// Has a thread that is not in the job call it once. If the system gives no new thread, it says
  /// so and wakes the engine's waits, and the call waits for an old thread or for `retry`.
  void call() noexcept { staff(1); }
  /// Returns whether a thread is still lacking.
  bool retry() noexcept {
    if (short_staffed_.load()) staff(0);
    return short_staffed_.load();
  }
  /// Waits for the calls in progress, and drops the others.
  void stop() noexcept;

 private:
  void staff(std::size_t calls) noexcept;
  void serve() noexcept;

  Core& core_;
  const char* name_;
  std::function<void()> job_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::size_t calls_ = 0;
  std::size_t idle_ = 0;
  bool stopped_ = false;
  Atomic<bool> short_staffed_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace plait::detail
