#include "runtime/throttle.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "base/tuning.h"
#include "platform/thread.h"
#include "runtime/gil.h"
#include "runtime/poller.h"
#include "runtime/scope.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;

/// A pusher runs a little of what is at least as urgent as its own push.
class CatchUp final : public Goal {
 public:
  CatchUp(Kind of_kind, const DependencyTracker& tracker, Executor& executor, int priority) noexcept
      : Goal(of_kind), tracker_(tracker), executor_(executor), priority_(priority) {}

  bool wants(const Task& task) noexcept override { return task.urgency() >= priority_; }
  bool reached(bool idle) noexcept override {
    if (!idle) {
      ++ran_;
      const bool looks_at_clock = std::has_single_bit(ran_) || ran_ % 16 == 0;
      return over_ = ran_ >= tuning::help_count || (looks_at_clock && Clock::now() >= deadline_);
    }
    // The first look is free. After that, there is no point in waiting if nothing is running.
    return over_ || tracker_.finished() >= enough_ || Clock::now() >= deadline_ ||
           (++looks_ == 3 && !executor_.busy());
  }

 private:
  const DependencyTracker& tracker_;
  Executor& executor_;
  int priority_;
  std::uint64_t enough_ = tracker_.finished() + tuning::help_count;
  Clock::time_point deadline_ = Clock::now() + tuning::help_time;
  std::uint64_t ran_ = 0;
  int looks_ = 0;
  bool over_ = false;
};

}  // namespace

Throttle::Throttle(const Settings& settings, const Atomic<Stage>& stage, DependencyTracker& tracker,
                   Dispatcher& dispatcher) noexcept
    : settings_(settings),
      stage_(stage),
      tracker_(tracker),
      dispatcher_(dispatcher),
      window_(std::max(tuning::window, tuning::window_per_thread *
                                           static_cast<std::uint64_t>(settings.bodies_at_once()))) {
}

/// Whether holding the calling thread back could hold up the work itself.
bool Throttle::exempt(const OrderLock& lock) noexcept {
  return ExecutionScope::active() || stage_.load() != Stage::open ||
         tracker_.holds_lease(lock, thread_number());
}

[[gnu::noinline]] void Throttle::check(OrderLock& lock, int priority) {
  if (exempt(lock)) return;
  const Clock::time_point now = Clock::now();
  // A long gap is more likely a pause or a lost core than work on closures.
  time_ahead_ +=
      std::min<Clock::duration>(now - std::exchange(checked_at_, now), tuning::lookahead_time / 4);
  if (tracker_.pushed() >= granted_until_) grant(lock, priority);
  check_at_ = std::min(granted_until_, tracker_.pushed() + tuning::pushes_per_check);
}

/// Helps or sleeps, if it must, until some more pushes can be let through.
void Throttle::grant(OrderLock& lock, int priority) {
  std::uint64_t credit = allowance();
  for (int stalls = 0; credit == 0; checked_at_ = Clock::now()) {
    {
      const Clock::time_point start = checked_at_;
      const Unlocked unlocked(lock);
      credit = catch_up(priority);
      count_time(start);
    }
    if (credit != 0) {
      blind_credit_ = 0;
    } else if (blind_credit_ != 0 || ++stalls == tuning::most_stalls || priority > 0 ||
               !dispatcher_.compute().busy()) {
      credit = blind_credit_ = std::clamp<std::uint64_t>(2 * blind_credit_, 16, 4096);
    }
  }

  const auto limit = static_cast<double>(settings_.max_pending);
  const auto spare = [&](double factor) { return limit * factor - static_cast<double>(backlog()); };
  double room = 0;
  for (; (room = spare(limit_factor(lock))) < 1; checked_at_ = Clock::now()) {
    if (exempt(lock)) return;
    const Unlocked unlocked(lock);
    sleep_while([&](double factor) { return spare(factor) < 1; }, backlog() / 8 + 1,
                [] { return false; });
  }
  granted_until_ =
      tracker_.pushed() + static_cast<std::uint64_t>(std::min(static_cast<double>(credit), room));
}

/// How many more pushes may come, or 0 if the pusher must first catch up.
std::uint64_t Throttle::allowance() noexcept {
  const std::uint64_t done = progress();
  const std::uint64_t backlog = tracker_.pushed() + resumptions_.load() - done;
  const std::uint64_t ended = done - std::exchange(progress_then_, done);
  time_ahead_ *= static_cast<double>(backlog) / static_cast<double>(backlog + ended + 1);

  if (backlog < window_) return std::max<std::uint64_t>(window_ - backlog, 16);
  const bool may_go_on =
      !settings_.pusher_helps || settings_.schedule == Schedule::serial ||
      (dispatcher_.compute().looks_ahead() && time_ahead_ < tuning::lookahead_time &&
       backlog + tuning::pushes_per_check < settings_.max_pending);
  return may_go_on ? tuning::pushes_per_check : 0;
}

/// Returns how many operations ended meanwhile. One push for each keeps the backlog level.
std::uint64_t Throttle::catch_up(int priority) {
  ScopedGilRelease gil;
  Executor& executor = dispatcher_.compute();
  const std::uint64_t before = progress();
  const auto ended = [&] { return progress() - before; };
  const auto help = [&](Goal::Kind kind) {
    if (gil.interpreted()) return;  // Its signal handlers would run inside a body, and fail it.
    CatchUp goal(kind, tracker_, executor, priority);
    executor.help(goal);
  };
  if (priority <= 0) poll_library();
  help(Goal::Kind::any);
  if (ended() != 0 || priority > 0 || !executor.busy()) return ended();
  {
    const Executor::Sleep sleep(executor);
    dispatcher_.await_progress(tuning::help_count, tuning::stall_time, [] { return true; });
  }
  if (ended() == 0) help(Goal::Kind::insistent);
  return ended();
}

void Throttle::sleep_while(FunctionRef<bool(double)> over, std::uint64_t batch,
                           FunctionRef<bool()> in_vain) {
  const auto must_sleep = [&] {
    OrderLock lock(tracker_.lock());
    if (tracker_.pending() == 0 || exempt(lock)) return false;
    const double factor = limit_factor(lock);
    lock.unlock();
    return over(factor);
  };
  if (ExecutionScope::active() || !must_sleep()) return;

  ScopedGilRelease gil;
  const Executor::Sleep sleep(dispatcher_.compute());
  const PollingPause pause;
  std::uint64_t finished = tracker_.finished();
  Clock::time_point moved = Clock::now();
  for (Clock::time_point now = moved; dispatcher_.await_progress(batch, 5ms, must_sleep);) {
    count_time(std::exchange(now, Clock::now()));
    gil.poll(now);
    const std::uint64_t before = std::exchange(finished, tracker_.finished());
    if (finished != before || dispatcher_.compute().busy()) {
      moved = now;
    } else if (now - moved >= 1s || in_vain()) {
      double_limits(moved);
      moved = Clock::now();
    }
  }
}

double Throttle::limit_factor(const OrderLock& lock) noexcept {
  if (stall_.factor != 1 &&
      (!tracker_.is_pending(lock, stall_.oldest) || tracker_.pending() < stall_.pending)) {
    stall_.factor = 1;
  }
  return stall_.factor;
}

/// The oldest operation may be waiting for something that the sleeping pusher has yet to do.
void Throttle::double_limits(Clock::time_point still_since) noexcept {
  const OrderLock lock(tracker_.lock());
  if (stall_.at > still_since) return;  // Another pusher has.
  Handle oldest{nullptr, UINT64_MAX};
  tracker_.for_each_pending(lock, [&](Operation& op) {
    if (op.seq < oldest.seq) oldest = {&op, op.seq};
  });
  if (oldest.op != nullptr)
    stall_ = {limit_factor(lock) * 2, oldest, tracker_.pending(), Clock::now()};
}

void Throttle::count_time(Clock::time_point since) noexcept {
  throttled_.fetch_add((Clock::now() - since).count(), std::memory_order_relaxed);
}

}  // namespace plait::detail
