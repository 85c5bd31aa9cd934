#include "sched/inline_executor.h"

#include <utility>

namespace plait::detail {

bool InlineExecutor::append(Task& task) noexcept {
  if (runner_.link(task) != nullptr) return false;
  const Guard guard(lock_);
  ready_.push_back(task);
  return true;
}

void InlineExecutor::submit(TaskList ready) noexcept {
  Guard guard(lock_);
  while (Task* const task = ready.pop_front()) ready_.push_back(*task);
  if (std::exchange(serving_, true)) return;
  RunContext context{this};
  while (Task* const task = ready_.pop_front()) {
    run_.add();
    guard.unlock();
    ready = runner_.run(*task, context);
    guard.lock();
    while (Task* const next = ready.pop_front()) ready_.push_back(*next);
  }
  serving_ = false;
}

bool InlineExecutor::busy() noexcept {
  const Guard guard(lock_);
  return serving_;
}

void InlineExecutor::stop() noexcept {
  for (Backoff backoff; busy();) backoff();
}

void InlineExecutor::disown() noexcept {
  ready_ = {};
  lock_.reset();
}

}  // namespace plait::detail
