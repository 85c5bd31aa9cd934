#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/lock.h"
#include "sched/executor.h"

namespace plait::detail {

/// Ready tasks that any thread may take, from either end or, knowing the task, from the middle.
class alignas(apart) TaskDeque {
 public:
  enum class End : std::uint8_t { front, back };

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  void pass() const noexcept { lock_.pass(); }

  /// The tasks keep their order.
  void push(End end, TaskList tasks) noexcept {
    const Guard guard(lock_);
    Task* const following = end == End::front ? front_ : nullptr;
    while (Task* const task = tasks.pop_front()) {
      task->next = following;
      task->previous = following != nullptr ? following->previous : back_;
      (task->previous != nullptr ? task->previous->next : front_) = task;
      (following != nullptr ? following->previous : back_) = task;
      task->deque.store(this, std::memory_order_relaxed);
      size_.store(size() + 1, std::memory_order_relaxed);
    }
  }

  /// Takes a task near `end` that `goal` wants, if not null, and up to `most` in all of those next
  /// to it. It leaves at least as many as it takes beyond the first.
  TaskList take(End end, Goal* goal, std::size_t most = 1) noexcept {
    TaskList taken;
    if (empty()) return taken;
    const Guard guard(lock_);
    const auto inward = end == End::front ? &Task::next : &Task::previous;
    Task* task = end == End::front ? front_ : back_;
    for (int looks = 0; task != nullptr && goal != nullptr && !goal->wants(*task); ++looks)
      task = looks < most_looks ? task->*inward : nullptr;
    for (most = std::min(most, (size() + 1) / 2); task != nullptr && most != 0; --most) {
      Task& found = *std::exchange(task, task->*inward);
      unlink(found);
      taken.push_back(found);
    }
    if (task != nullptr) prefetch_to_write(task);
    return taken;
  }

  /// Returns false if it does not hold `task`.
  [[nodiscard]] bool remove(Task& task) noexcept {
    const Guard guard(lock_);
    if (task.deque.load(std::memory_order_relaxed) != this) return false;
    unlink(task);
    return true;
  }

 private:
  static constexpr int most_looks = 8;

  void unlink(Task& task) noexcept PLAIT_REQUIRES(lock_) {
    PLAIT_ASSERT(task.deque.load(std::memory_order_relaxed) == this);
    (task.previous != nullptr ? task.previous->next : front_) = task.next;
    (task.next != nullptr ? task.next->previous : back_) = task.previous;
    task.deque.store(nullptr, std::memory_order_relaxed);
    size_.store(size() - 1, std::memory_order_relaxed);
  }

  SpinLock lock_;
  Task* front_ PLAIT_GUARDED_BY(lock_) = nullptr;
  Task* back_ PLAIT_GUARDED_BY(lock_) = nullptr;
  Atomic<std::size_t> size_ = 0;  ///< Written under the lock.
};

}  // namespace plait::detail
