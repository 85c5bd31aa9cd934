#include "sched/queue_executor.h"

namespace plait::detail {

bool QueueExecutor::append(Job& job) noexcept {
  if (runner_.link(job) != nullptr) return false;
  const Guard guard(lock_);
  add(JobList(job));
  return true;
}

void QueueExecutor::submit(JobList ready) noexcept {
  Guard guard(lock_);
  add(ready);
  unlock_and_call(guard);
}

void QueueExecutor::add(JobList ready) noexcept {
  while (Job* const job = ready.pop_front()) {
    rank(*job);
    ready_.push(*job);
  }
}

void QueueExecutor::unlock_and_call(Guard<AdaptiveLock>& guard) noexcept {
  const bool call = ready_.top() != nullptr && serving_ < limit_ && !called_ && !stopped_.load();
  if (call) {
    called_ = true;
    ++stats_.wake_ups;
  }
  guard.unlock();
  if (call) call_thread();
}

void QueueExecutor::serve() noexcept {
  Guard guard(lock_);
  called_ = false;
  // Whoever takes the last place calls again when it leaves.
  if (serving_ + entering_.load() >= limit_) return;
  ++serving_;
  guard.unlock();
  const auto take = [this]() PLAIT_UNCHECKED {
    return serving_ + entering_.load() <= limit_ ? ready_.pop() : nullptr;
  };
  run_jobs(take, nullptr);
  vacate();
}

void QueueExecutor::enter(FunctionRef<void()> work) noexcept {
  Executor* const outer = std::exchange(current, this);
  runner_.on_enter(false);
  work();
  current = outer;
}

void QueueExecutor::run_jobs(FunctionRef<Job*()> take, WaitPredicate* predicate) noexcept {
  enter([&]() PLAIT_UNCHECKED {
    RunContext context{this};
    Guard guard(lock_);
    while (Job* const job = take()) {
      ++stats_.run;
      unlock_and_call(guard);
      const JobList ready = run(*job, context);
      const bool reached = predicate != nullptr && predicate->reached(false);
      guard.lock();
      add(ready);
      if (reached) break;
    }
  });
}

void QueueExecutor::vacate() noexcept {
  EventCount& vacated = parking_spot(this);
  Guard guard(lock_);
  --serving_;
  unlock_and_call(guard);
  vacated.notify();
}

void QueueExecutor::end_blocking() noexcept {
  const Guard guard(lock_);
  ++serving_;
}

void QueueExecutor::restart_idle_timer() noexcept {
  Guard guard(lock_);
  if (serving_ != 0 || called_) return;
  called_ = true;
  guard.unlock();
  call_thread();
}

bool QueueExecutor::starved() noexcept {
  if (!threads_.retry(false)) return false;
  const Guard guard(lock_);
  return called_ && serving_ == 0 && ready_.top() != nullptr;
}

bool QueueExecutor::busy() noexcept {
  const Guard guard(lock_);
  return serving_ != 0 || (called_ && !threads_.short_of_threads());
}

void QueueExecutor::add_stats(EngineStats& stats) noexcept {
  const Guard guard(lock_);
  stats.run += stats_.run;
  stats.wake_ups += stats_.wake_ups;
}

void QueueExecutor::reset_after_fork() noexcept {
  stopped_ = true;
  ready_ = {};
  lock_.reset();
}

}  // namespace plait::detail
