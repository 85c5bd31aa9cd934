#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "sched/executor.h"
#include "sched/task_deque.h"

namespace plait::detail {

/// The children of one running task that have yet to start. A thread runs its own newest first, and
/// else steals another's oldest, so a recursion keeps only as many as it is deep.
class Family final : public Opening {
 public:
  using Run = void (*)(Task& child) noexcept;

  /// Threads in a slot below `slots` have a deque each, and all others share one.
  Family(const Task& owner, Executor& executor, unsigned slots, Run run)
      : Opening(owner), executor_(executor), run_(run), shared_(slots), deques_(slots + 1) {}
  ~Family() { executor_.close(*this); }

  void add(Task& child) noexcept {
    deques_[own()].push(TaskDeque::End::front, TaskList(child));
    executor_.offer(*this);
  }

  bool advance() noexcept override {
    const std::size_t first = own();
    Task* child = deques_[first].take(TaskDeque::End::front, nullptr).pop_front();
    for (std::size_t i = 1; child == nullptr && i != deques_.size(); ++i)
      child = deques_[(first + i) % deques_.size()].take(TaskDeque::End::back, nullptr).pop_front();
    if (child != nullptr) run_(*child);
    return child != nullptr;
  }

 private:
  bool has_work() const noexcept override {
    return std::ranges::any_of(deques_, [](const TaskDeque& deque) {
      if (deque.empty()) deque.pass();
      return !deque.empty();
    });
  }

  [[nodiscard]] unsigned own() const noexcept { return std::min(Executor::own_slot(), shared_); }

  Executor& executor_;
  const Run run_;
  const unsigned shared_;
  std::vector<TaskDeque> deques_;
};

}  // namespace plait::detail
