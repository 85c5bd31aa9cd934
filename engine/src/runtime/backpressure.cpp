#include "runtime/backpressure.h"

#include <algorithm>

#include "base/gil.h"
#include "base/poller.h"
#include "base/tuning.h"
#include "platform/thread.h"
#include "runtime/call_frame.h"

namespace plait::detail {
namespace {

/// A pusher helps until as many operations have ended as it will push before its next check.
class CatchUp final : public WaitPredicate {
 public:
  CatchUp(const DependencyTracker& tracker, int priority) noexcept
      : tracker_(tracker), priority_(priority) {}

  bool wants(const Job& job) noexcept override { return job.urgency() >= priority_; }
  bool reached(bool idle) noexcept override {
    if (!idle) ++ran_;
    return ran_ >= tuning::pushes_per_check || (idle && tracker_.finished() >= enough_);
  }

 private:
  const DependencyTracker& tracker_;
  int priority_;
  std::uint64_t enough_ = tracker_.finished() + tuning::pushes_per_check;
  std::uint64_t ran_ = 0;
};

}  // namespace

Backpressure::Backpressure(const Settings& settings, const Atomic<Stage>& stage,
                           DependencyTracker& tracker, Dispatcher& dispatcher) noexcept
    : settings_(settings),
      stage_(stage),
      tracker_(tracker),
      dispatcher_(dispatcher),
      window_(std::max(tuning::window, tuning::window_per_thread *
                                           static_cast<std::uint64_t>(settings.bodies_at_once()))) {
}

/// Whether holding the calling thread back could hold up the work itself.
bool Backpressure::exempt(const OrderLock& lock) noexcept {
  return CallFrame::active() || ThreadPool::is_member() || stage_.load() != Stage::open ||
         tracker_.holds_lease(lock, thread_number());
}

void Backpressure::schedule_trim(const OrderLock& lock) noexcept {
  if (!tracker_.has_surplus(lock) || awaits_trim_ || stage_.load() == Stage::ended) return;
  awaits_trim_ = true;
  dispatcher_.lane(Lane::copy).restart_idle_timer();
}

[[gnu::noinline]] void Backpressure::check(OrderLock& lock, int priority) {
  schedule_trim(lock);
  if (exempt(lock)) return;

  std::uint64_t pending = backlog();
  if (pending >= window_ && priority <= 0) {
    const bool helps = settings_.pusher_helps && dispatcher_.compute().batching();
    const Unlocked unlocked(lock);
    poll_library();
    if (helps) help(priority);
    pending = backlog();
  }

  const auto closure_limit = static_cast<double>(closures_.update(
      static_cast<std::int64_t>(pending), tuning::window / 2, static_cast<std::int64_t>(window_)));
  const auto headroom = [&](double factor) {
    auto limit = static_cast<double>(settings_.max_pending);
    // If no compute thread has work, the closures are waiting for something that may take long.
    if (closure_limit < limit && priority <= 0 && dispatcher_.compute().busy())
      limit = closure_limit;
    return (limit * factor) - static_cast<double>(pending);
  };
  double spare = headroom(stretch(lock));
  const auto over = [&](double factor) {
    pending = backlog();
    return headroom(factor) < 1;
  };
  while (spare < 1) {
    if (exempt(lock)) return;
    {
      const Unlocked unlocked(lock);
      hold_back(over, (pending / 8) + 1, [] { return true; });
      pending = backlog();
    }
    spare = headroom(stretch(lock));
  }
  check_at_ = tracker_.pushed() +
              static_cast<std::uint64_t>(std::min<double>(tuning::pushes_per_check, spare));
}

void Backpressure::help(int priority) {
  const ScopedGilRelease gil;
  // An interpreter's signal handlers would run inside a body, and fail it.
  if (gil.interpreted()) return;
  const Clock::time_point start = Clock::now();
  CatchUp predicate(tracker_, priority);
  dispatcher_.compute().help(predicate);
  count_time(Clock::now() - start);
}

void Backpressure::hold_back(FunctionRef<bool(double)> over, std::uint64_t batch,
                             FunctionRef<bool()> pressing) {
  const auto must_sleep = [&] {
    OrderLock lock(tracker_.lock());
    if (tracker_.pending() == 0 || exempt(lock)) return false;
    const double factor = stretch(lock);
    lock.unlock();
    return over(factor);
  };
  if (CallFrame::active() || !must_sleep()) return;

  ScopedGilRelease gil;
  const Executor::Sleeper sleeper(dispatcher_.compute());
  const PollingPause pause;
  std::uint64_t done = progress();
  Clock::time_point now = Clock::now();
  Clock::time_point moved = now;
  Clock::duration timeout = tuning::time_slice;
  while (dispatcher_.await_progress(batch, timeout, must_sleep)) {
    batch = 1;
    const Clock::time_point before = now;
    now = Clock::now();
    count_time(now - before);
    gil.poll(now);
    const std::uint64_t latest = progress();
    if (latest != done) moved = now;
    done = latest;
    const Clock::duration patience = patience_for(pressing);
    if (now - moved >= patience) {
      give_way(moved);
      moved = Clock::now();
    }
    timeout = std::min<Clock::duration>(moved + patience - now,
                                        gil.interpreted() ? tuning::poll_time : tuning::patience);
  }
}

/// How long the work must stand still before the limits give way.
Clock::duration Backpressure::patience_for(FunctionRef<bool()> pressing) {
  if (!dispatcher_.compute().busy())
    return pressing() || dispatcher_.busy() ? tuning::patience
                                            : Clock::duration(tuning::time_slice);
  // A body is more likely long than waiting for this thread, as for a piece of its own OpenMP loop.
  const double factor = stretch(OrderLock(tracker_.lock()));
  return std::chrono::duration_cast<Clock::duration>(10 * factor * tuning::patience);
}

double Backpressure::stretch(const OrderLock& lock) noexcept {
  if (stall_.factor != 1 &&
      (!tracker_.is_pending(lock, stall_.oldest) || tracker_.pending() < stall_.pending)) {
    stall_.factor = 1;
  }
  return stall_.factor;
}

/// The oldest operation may be waiting for something that the sleeping pusher has yet to do.
void Backpressure::give_way(Clock::time_point still_since) noexcept {
  OrderLock lock(tracker_.lock());
  OpRef oldest{nullptr, UINT64_MAX};
  tracker_.for_each_pending(lock, [&](Operation& op) {
    if (op.seq < oldest.seq) oldest = {&op, op.seq};
    return true;
  });
  if (oldest.op == nullptr || stall_.at > still_since) return;  // Or another pusher has given way.
  stall_ = {stretch(lock) * 2, oldest, tracker_.pending(), Clock::now()};
}

}  // namespace plait::detail
