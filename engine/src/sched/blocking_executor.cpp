#include "sched/blocking_executor.h"

namespace plait::detail {

bool BlockingExecutor::append(Task& task) noexcept {
  if (runner_.link(task) != nullptr) return false;
  const Guard guard(lock_);
  ready_.push(task);
  return true;
}

void BlockingExecutor::submit(TaskList ready) noexcept {
  Guard guard(lock_);
  while (Task* task = ready.pop_front()) ready_.push(*task);
  const bool call = needs_thread();
  guard.unlock();
  if (call) threads_.call();
}

void BlockingExecutor::count_serving(int change) noexcept {
  Guard guard(lock_);
  serving_ += change;
  const bool call = needs_thread();
  guard.unlock();
  if (call) threads_.call();
}

bool BlockingExecutor::needs_thread() noexcept {
  if (ready_.top() == nullptr || serving_ >= limit_ || calling_) return false;
  calling_ = true;
  ++serving_;
  ++stats_.wake_ups;
  return true;
}

void BlockingExecutor::serve() noexcept {
  Executor* const outer = std::exchange(current, this);
  runner_.on_enter(false);
  RunContext context{this};
  Guard guard(lock_);
  calling_ = false;
  while (ready_.top() != nullptr && serving_ <= limit_) {
    Task& task = *ready_.pop();
    ++stats_.run;
    const bool call = needs_thread();
    guard.unlock();
    if (call) threads_.call();
    TaskList ready = runner_.run(task, context);
    guard.lock();
    while (Task* next = ready.pop_front()) ready_.push(*next);
  }
  --serving_;
  current = outer;
}

bool BlockingExecutor::busy() noexcept {
  const Guard guard(lock_);
  return serving_ != 0;
}

void BlockingExecutor::add_stats(EngineStats& stats) noexcept {
  const Guard guard(lock_);
  stats.run += stats_.run;
  stats.wake_ups += stats_.wake_ups;
}

void BlockingExecutor::disown() noexcept {
  ready_ = {};
  lock_.reset();
}

}  // namespace plait::detail
