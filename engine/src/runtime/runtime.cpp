// An engine's start and end.

#include "runtime/runtime.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/tuning.h"
#include "deps/scope_state.h"
#include "runtime/wait.h"

namespace plait::detail {

Runtime::Runtime(const EngineOptions& options, const Host& host)
    : settings_(options),
      host_(host),
      tracker_(static_cast<std::size_t>(settings_.bodies_at_once())),
      dispatcher_(*this, settings_, host, stage_, tracker_, failures_),
      streams_(settings_, tracker_, failures_, dispatcher_),
      backpressure_(settings_, stage_, tracker_, dispatcher_) {
  if (!settings_.checks) tracker_.lock().show_to_sanitizer();
  if (settings_.trace_file.empty()) return;
  trace_file_.emplace(settings_.trace_file);
  const OrderLock lock(tracker_.lock());
  recorder_.start(Recorder::whole_life, {}, 0);
  tracker_.remember_readers(lock, Recorder::most_predecessors);
}

void Runtime::start_trace(const TraceOptions& options) {
  OrderLock lock(tracker_.lock());
  deferrals_.close_all(lock);
  recorder_.start(Recorder::asked_for, options, tracker_.next_seq());
  tracker_.remember_readers(lock, Recorder::most_predecessors);
}

Timeline Runtime::stop_trace(Recorder::Kind kind) {
  OrderLock lock(tracker_.lock());
  const Recorder::Session session = recorder_.stop(kind);
  if (!recorder_.on()) tracker_.remember_readers(lock, 0);
  recorder_.trim();
  if (tracker_.pending() != 0 && !ended()) dispatcher_.lane(Lane::copy).restart_idle_timer();
  lock.unlock();
  return session.timeline(settings_.bodies_at_once());
}

// If something was pushed since the last call, this has itself called again. The arenas' threads
// sleep in oneTBB, so the copy lane's thread keeps the time.
void Runtime::trim() noexcept {
  OrderLock lock(tracker_.lock());
  const bool quiet = pushed_when_idle_ == tracker_.pushed();
  pushed_when_idle_ = tracker_.pushed();
  // A thread or a ticket may yet look at the record of an operation that has ended.
  const auto idle = [&]() PLAIT_UNCHECKED {
    return tracker_.pending() == 0 && waits_.size(lock) == 0 && !dispatcher_.compute().busy();
  };
  if (idle()) recorder_.trim();
  while (idle() && tracker_.trim_nodes(lock)) lock.yield();  // A frame loop is never quiet.
  while (quiet && idle() && tracker_.trim(lock)) lock.yield();
  backpressure_.note_trimmed(lock);
  if (tracker_.has_surplus(lock)) dispatcher_.lane(Lane::copy).restart_idle_timer();
}

/// Waits until no operation that is `wanted` can make progress without an outside act. What is
/// wanted may change at one time.
void Runtime::drain(FunctionRef<bool(const Operation&)> wanted,
                    Clock::time_point changes_at) noexcept {
  if (tracker_.pending() == 0) return;
  const ScopedGilRelease gil;
  const Executor::Sleeper sleeper(dispatcher_.compute());
  const auto can_progress = [&] {
    dispatcher_.retry_threads(true);
    OrderLock lock(tracker_.lock());
    return tracker_.pending() != 0 && waits_.can_progress(lock, wanted);
  };
  constexpr Clock::time_point never = Clock::time_point::max();
  Clock::time_point report_at = settings_.watchdog ? Clock::now() + *settings_.watchdog : never;
  const auto longest_sleep = [&] {
    const Clock::time_point now = Clock::now();
    if (changes_at < now) changes_at = never;
    return std::min(changes_at, report_at) - now;
  };
  while (dispatcher_.await_progress(1, longest_sleep(), can_progress)) {
    if (Clock::now() < report_at) continue;
    report_at = never;
    OrderLock lock(tracker_.lock());
    const std::vector<OpRef> targets = tracker_.all_pending(lock);
    lock.unlock();
    if (!targets.empty()) report_stall(*this, "the engine's end or a fork", targets);
  }
}

void Runtime::drain_earlier() noexcept {
  // The main thread may be waiting for this one to end.
  if (!dispatcher_.main_thread().may_serve()) dispatcher_.main_thread().close();
  OrderLock lock(tracker_.lock());
  deferrals_.close_all_or_warn(lock);
  lock.unlock();
  drain([limit = tracker_.next_seq()](const Operation& op) { return op.origin < limit; });
  tsan::acquire(this);
}

/// Lets the successors of open completions and leases go on, to fail. Their closures and variables
/// last until they fire, since their holders may be using that memory. Returns false if there was
/// none.
bool Runtime::abandon_open_operations() noexcept {
  JobList open;
  {
    OrderLock lock(tracker_.lock());
    tracker_.for_each_pending(lock, [&](Operation& op) {
      Phase phase = Phase::open;
      if (op.phase.compare_exchange_strong(phase, Phase::abandoning)) open.push_back(op);
      return true;
    });
    if (open.empty()) return false;
    stage_ = Stage::abandoning;
  }
  while (Job* const job = open.pop_front()) {
    Operation& op = operation_of(*job);
    if (tsan::must_tell()) tsan::acquire_turn(op);
    for (const Use use : op.uses)
      whole_of(use.var()).owners.fetch_add(1, std::memory_order_relaxed);
    if (op.kind != OpKind::lease) {
      const auto cause = op.thrown
                             ? op.thrown
                             : make_error(op.has(Operation::suspends)
                                              ? "the engine ended while it was suspended"
                                              : "the engine ended before its completion fired");
      const FailurePtr failure = failures_.add(op, cause);
      failures_.propagate(op, failure);
      leave_scope(op, failure, failures_);
    }
    (void)dispatcher_.release_successors(op, Dispatcher::outside(), true);
    if (op.phase.exchange(Phase::abandoned) == Phase::fired) free_abandoned(*this, op);
  }
  return true;
}

void Runtime::print_unreported() {
  constexpr std::size_t shown = 8;
  auto [earliest, count] = failures_.take_unreported(tracker_.next_seq());
  // What was pushed before a `fork` is the parent's to report.
  count -= std::erase_if(earliest, [&](const FailurePtr& failure) {
    return failure->seq != 0 && failure->seq < forked_at_;
  });
  const std::size_t listed = std::min(shown, earliest.size());
  for (std::size_t i = 0; i != listed; ++i) {
    const OpError error = earliest[i]->error(i + 1 == listed ? count - listed : 0);
    warn(std::string("no wait reported that ") + error.what());
  }
}

void Runtime::end() noexcept {
  const ScopedGilRelease gil;
  released_.wait_until([this] { return !ending_.exchange(true); });
  if (!ended()) shut_down();
  tsan::release(this);
  ending_ = false;
  released_.notify();
}

void Runtime::shut_down() noexcept {
  drain_earlier();
  OrderLock lock(tracker_.lock());
  stage_ = Stage::closing;
  deferrals_.close_all_or_warn(lock);
  const auto any = [](const Operation&) { return true; };
  // What can still be pending afterwards waits for an operation that is calling `exit`.
  for (bool abandoned = true; abandoned || waits_.can_progress(lock, any);) {
    const Unlocked unlocked(lock);
    drain(any);
    abandoned = tracker_.pending() != 0 && abandon_open_operations();
  }
  stage_ = Stage::ended;
  tsan::acquire(this);
  bool stuck = false;
  tracker_.for_each_pending(lock, [&](Operation& op) {
    stuck = op.kind != OpKind::lease;
    return !stuck;
  });
  Variable* const unreleased = std::exchange(unreleased_, nullptr);
  const bool traced = recorder_.running(Recorder::whole_life);
  lock.unlock();

  deferrals_.stop();
  if (stuck) {
    references_.retain();          // For good, since threads are left running.
    dispatcher_.compute().stop();  // The exit will destroy oneTBB's statics.
  } else {
    dispatcher_.for_each_executor([](Executor& executor) { executor.stop(); });
    streams_.close();
    release_owners(unreleased);
  }
  try {
    print_unreported();
    if (traced) trace_file_->save(stop_trace(Recorder::whole_life));
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

}  // namespace plait::detail
