#pragma once

// What an executor runs, and the containers that are linked through it. So making a task ready can
// never fail for lack of memory.

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <utility>

#include "base/atomic.h"

namespace plait::detail {

class TaskDeque;

struct Task {
  /// Forgets what it was lent and what it followed, before it is appended.
  void reset_hints() noexcept {
    inherited.store(INT_MIN, std::memory_order_relaxed);
    chain_length.store(0, std::memory_order_relaxed);
    chain_head.store(nullptr, std::memory_order_relaxed);
  }
  [[nodiscard]] int urgency() const noexcept {
    return std::max(priority, inherited.load(std::memory_order_relaxed));
  }
  /// Whether it has no priority, of its own or lent.
  [[nodiscard]] bool ordinary() const noexcept {
    return priority == 0 && inherited.load(std::memory_order_relaxed) == INT_MIN;
  }

  // These belong to the container that holds it.
  Task* next = nullptr;
  Task* previous = nullptr;  ///< In a heap, its first child.
  std::atomic<TaskDeque*> deque = nullptr;
  int rank = 0;  ///< Its urgency when it entered a heap.

  int priority = 0;
  std::uint64_t seq = 0;  ///< Its place in the push order.

  // Hints. They may be about a task that has ended, which only changes the order of ready work.
  std::atomic<Task*> chain_head = nullptr;      ///< The first of the tasks that it waits behind.
  std::atomic<int> inherited = INT_MIN;         ///< The priority of something that needs it.
  std::atomic<std::uint16_t> chain_length = 0;  ///< How many those are.

  std::uint8_t queue = 0;  ///< The CPU device whose queue it joins.
};

/// Tasks in the order in which they were added.
class [[nodiscard]] TaskList {
 public:
  TaskList() noexcept = default;
  explicit TaskList(Task& task) noexcept { push_back(task); }

  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] bool single() const noexcept { return first_ != nullptr && first_ == last_; }
  [[nodiscard]] Task& front() const noexcept { return *first_; }

  void push_back(Task& task) noexcept {
    (empty() ? first_ : last_->next) = &task;
    last_ = &task;
  }
  void push_front(Task& task) noexcept {
    if (empty()) last_ = &task;
    task.next = std::exchange(first_, &task);
  }
  /// Returns null if it is empty.
  Task* pop_front() noexcept {
    return std::exchange(first_, first_ == last_ || empty() ? nullptr : first_->next);
  }

 private:
  Task* first_ = nullptr;
  Task* last_ = nullptr;
};

/// Tasks by urgency and then in push order: a pairing heap.
class TaskHeap {
 public:
  [[nodiscard]] Task* top() const noexcept { return top_; }

  void push(Task& task) noexcept {
    task.rank = task.urgency();
    task.next = task.previous = nullptr;
    top_ = meld(top_, &task);
  }
  void merge(TaskHeap other) noexcept {
    if (other.top_ != nullptr) top_ = meld(top_, other.top_);
  }

  /// Returns null if it is empty.
  Task* pop() noexcept {
    Task* const first = top_;
    if (first == nullptr) return nullptr;
    Task* pairs = nullptr;
    for (Task* rest = first->previous; rest != nullptr;) {
      Task* const a = std::exchange(rest, rest->next);
      Task* const b = rest == nullptr ? nullptr : std::exchange(rest, rest->next);
      Task* const pair = meld(b, a);
      pair->next = std::exchange(pairs, pair);
    }
    top_ = nullptr;
    while (pairs != nullptr) top_ = meld(top_, std::exchange(pairs, pairs->next));
    return first;
  }

  [[nodiscard]] static bool runs_before(const Task& a, const Task& b) noexcept {
    return a.rank != b.rank ? a.rank > b.rank : a.seq < b.seq;
  }

 private:
  /// Only `a` may be null.
  static Task* meld(Task* a, Task* b) noexcept {
    if (a == nullptr) return b;
    if (runs_before(*b, *a)) std::swap(a, b);
    b->next = std::exchange(a->previous, b);
    return a;
  }

  Task* top_ = nullptr;
};

}  // namespace plait::detail
