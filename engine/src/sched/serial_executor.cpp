#include "sched/serial_executor.h"

#include "base/gil.h"
#include "base/splitmix64.h"
#include "base/tuning.h"

namespace plait::detail {

// The formula is fixed, so that a seed gives one order in every release.
void SerialExecutor::rank(Job& job) const noexcept {
  if (settings_.schedule == Schedule::shuffle) {
    const std::uint64_t mixed = splitmix64(settings_.seed * 0x632be59bd9b4e019 + job.seq);
    job.priority = static_cast<int>(mixed >> 33U);
  } else if (settings_.schedule != Schedule::parallel) {
    job.priority = 0;
  }
}

bool SerialExecutor::append(Job& job) noexcept {
  rank(job);
  if (runner_.link(job) == nullptr) unflushed.push_back(job);
  return true;
}

void SerialExecutor::flush(bool may_run) noexcept {
  const JobList own = std::exchange(unflushed, {});
  if (settings_.schedule != Schedule::serial || !may_run) return submit(own);
  const ScopedGilRelease gil;
  occupy();
  submit(own);
  run_jobs([this]() PLAIT_UNCHECKED { return ready_.pop(); }, nullptr);
  vacate();
}

void SerialExecutor::help(WaitPredicate& predicate) noexcept {
  const bool bounded = settings_.schedule == Schedule::parallel;
  (void)predicate.prepare(bounded ? tuning::most_expedited : SIZE_MAX);
  if (!try_occupy()) return;
  run_jobs([&]() PLAIT_UNCHECKED { return take_wanted(predicate); }, &predicate);
  vacate();
}

Job* SerialExecutor::take_wanted(WaitPredicate& predicate) noexcept {
  // A shuffled order depends on its seed alone if the waiter finds all that it needs.
  JobList unwanted;
  Job* job = ready_.pop();
  while (job != nullptr && !predicate.wants(*job)) {
    unwanted.push_back(*job);
    job = settings_.schedule == Schedule::shuffle ? ready_.pop() : nullptr;
  }
  add(unwanted);
  return job;
}

void SerialExecutor::run_beside(FunctionRef<void()> work) noexcept {
  if (settings_.schedule == Schedule::parallel || settings_.schedule == Schedule::shuffle)
    return work();
  occupy();
  Executor* const outer = std::exchange(current, this);
  work();
  current = outer;
  vacate();
}

void SerialExecutor::begin_blocking() noexcept {
  blocked_.fetch_add(1);
  vacate();
}

void SerialExecutor::end_blocking() noexcept {
  occupy();
  blocked_.fetch_sub(1);
}

bool SerialExecutor::try_occupy() noexcept {
  const Guard guard(lock_);
  if (serving_ != 0 && !stopped_.load()) return false;
  ++serving_;
  return true;
}

void SerialExecutor::occupy() noexcept {
  if (try_occupy()) return;
  entering_.fetch_add(1);
  parking_spot(this).wait_until([this] { return try_occupy(); });
  entering_.fetch_sub(1);
}

void SerialExecutor::count_sleepers(int change) noexcept {
  sleepers_.fetch_add(change);
  if (change > 0) gathered_.notify();
}

void SerialExecutor::serve() noexcept {
  if (settings_.schedule == Schedule::shuffle) {
    const EventCount::Key key = gathered_.prepare_wait();
    if (sleepers_.load() == 0 && !stopped_.load()) gathered_.wait(key, tuning::shuffle_delay);
  }
  QueueExecutor::serve();
}

void SerialExecutor::enter(FunctionRef<void()> work) noexcept {
  IsolatedRegion region(place_);
  const IsolatedRegion::Member member(region, true);
  if (use_tbb_ && !stopped_.load()) {
    Arena::isolate_from_host(work);
  } else {
    work();
  }
}

void SerialExecutor::stop() noexcept {
  stopped_ = true;
  gathered_.notify();
  parking_spot(this).notify();
  if (blocked_.load() == 0) QueueExecutor::stop();
}

}  // namespace plait::detail
