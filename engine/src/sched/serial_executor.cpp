#include "sched/serial_executor.h"

#include "base/splitmix64.h"
#include "base/tuning.h"
#include "sched/arena.h"

namespace plait::detail {

SerialExecutor::SerialExecutor(const Settings& settings, Runner& runner, bool use_tbb)
    : runner_(runner),
      shuffled_(settings.schedule == Schedule::shuffle),
      seed_(settings.seed),
      use_tbb_(use_tbb),
      threads_(settings, runner, "plait-worker", [this] { serve(); }) {}

// The formula is fixed, so that a seed gives one order in every release.
int SerialExecutor::priority_of(const Task& task) const noexcept {
  return shuffled_ ? static_cast<int>(splitmix64(seed_ * 0x632be59bd9b4e019 + task.seq) >> 33U) : 0;
}

bool SerialExecutor::append(Task& task) noexcept {
  task.priority = priority_of(task);
  if (runner_.link(task) == nullptr) unflushed.push_back(task);
  return true;
}

void SerialExecutor::flush(bool may_run) noexcept {
  const TaskList own = std::exchange(unflushed, {});
  if (shuffled_ || !may_run) return submit(own);
  runner_.with_pusher([&] {
    enter();
    {
      const Guard guard(lock_);
      add(own);
    }
    run_ready(nullptr);
    leave();
  });
}

void SerialExecutor::submit(TaskList ready) noexcept {
  {
    const Guard guard(lock_);
    add(ready);
  }
  call_thread();
}

void SerialExecutor::add(TaskList ready) noexcept {
  while (Task* task = ready.pop_front()) {
    task->priority = priority_of(*task);
    ready_.push(*task);
  }
}

void SerialExecutor::help(Goal& goal) noexcept {
  goal.prepare();
  if (!try_enter()) return;
  run_ready(&goal);
  leave();
}

void SerialExecutor::lend_slot() noexcept {
  absent_.fetch_add(1);
  leave();
}

void SerialExecutor::reclaim_slot() noexcept {
  enter();
  absent_.fetch_sub(1);
}

bool SerialExecutor::try_enter() noexcept {
  const Guard guard(lock_);
  return !std::exchange(occupied_, true) || stopped_;
}

void SerialExecutor::enter() noexcept {
  if (try_enter()) return;
  entering_.fetch_add(1);
  for (Backoff backoff; !try_enter();) backoff();
  entering_.fetch_sub(1);
}

void SerialExecutor::leave() noexcept {
  {
    const Guard guard(lock_);
    occupied_ = false;
  }
  call_thread();
}

void SerialExecutor::call_thread() noexcept {
  Guard guard(lock_);
  if (ready_.top() == nullptr || occupied_ || stopped_ || std::exchange(called_, true)) return;
  ++stats_.wake_ups;
  guard.unlock();
  threads_.call();
}

void SerialExecutor::count_sleepers(int change) noexcept {
  {
    const Guard guard(lock_);
    sleepers_ += change;
  }
  if (shuffled_ && change > 0) gathered_.notify();
}

void SerialExecutor::serve() noexcept {
  const EventCount::Key key = gathered_.prepare_wait();
  Guard guard(lock_);
  const bool gathers = shuffled_ && sleepers_ == 0 && !stopped_;
  guard.unlock();
  if (gathers) gathered_.wait(key, tuning::shuffle_delay);
  for (Backoff backoff; entering_.load() != 0;) backoff();
  guard.lock();
  called_ = false;
  if (std::exchange(occupied_, true)) return;  // The occupant calls again when it leaves.
  guard.unlock();

  // A thread of the program that wants the slot goes first, or it could wait for ever.
  struct UntilWanted final : Goal {
    explicit UntilWanted(const Atomic<int>& count) noexcept : Goal(Kind::any), entering(count) {}
    bool wants(const Task& /*task*/) noexcept override { return true; }
    bool reached(bool /*idle*/) noexcept override { return entering.load() != 0; }
    const Atomic<int>& entering;
  } goal(entering_);
  run_ready(&goal);
  leave();
}

void SerialExecutor::run_ready(Goal* goal) noexcept {
  const auto run_all = [&] {
    RunContext context{this};
    Guard guard(lock_);
    while (Task* const task = take(goal)) {
      ++stats_.run;
      guard.unlock();
      const TaskList ready = runner_.run(*task, context);
      const bool reached = goal != nullptr && goal->reached(false);
      guard.lock();
      add(ready);
      if (reached) break;
    }
  };
  runner_.on_enter(false);
  Executor* const outer = std::exchange(current, this);
  const unsigned outer_slot = std::exchange(current_slot, 0);
  use_tbb_.load() ? Arena::isolate(run_all) : run_all();
  current_slot = outer_slot;
  current = outer;
}

Task* SerialExecutor::take(Goal* goal) noexcept {
  // A shuffled order depends on its seed alone if the waiter finds all that it needs.
  TaskList unwanted;
  Task* task = nullptr;
  while ((task = ready_.pop()) != nullptr && goal != nullptr && !goal->wants(*task)) {
    unwanted.push_back(*std::exchange(task, nullptr));
    if (!shuffled_) break;
  }
  add(unwanted);
  return task;
}

bool SerialExecutor::busy() noexcept {
  const Guard guard(lock_);
  return occupied_;
}

void SerialExecutor::add_stats(EngineStats& stats) noexcept {
  const Guard guard(lock_);
  stats.run += stats_.run;
  stats.wake_ups += stats_.wake_ups;
}

void SerialExecutor::stop() noexcept {
  {
    const Guard guard(lock_);
    stopped_ = true;
  }
  use_tbb_ = false;
  gathered_.notify();
  if (absent_.load() == 0) threads_.stop();
}

void SerialExecutor::disown() noexcept {
  stopped_ = true;
  ready_ = {};
  lock_.reset();
}

}  // namespace plait::detail
