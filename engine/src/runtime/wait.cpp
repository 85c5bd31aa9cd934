#include "runtime/wait.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <sstream>
#include <string>

#include "base/text.h"
#include "base/tuning.h"
#include "deps/compiled_graph.h"
#include "runtime/poller.h"
#include "runtime/scope.h"

namespace plait::detail {
namespace {

/// Returns null if the engine has ended.
Operation* await_lease(Runtime& runtime, AccessList accesses, std::string_view caller,
                       std::source_location site) {
  Wait wait(runtime, caller);
  OrderLock lock(runtime.tracker().lock());
  if (runtime.ended()) return nullptr;
  wait.begin(lock, accesses);
  Operation& lease =
      runtime.push_own(lock, {accesses, no_body(), {.name = "(lease)"}, site, OpKind::lease});
  lock.unlock();
  try {
    wait.finish();
  } catch (...) {
    runtime.withdraw(lease);
    throw;
  }
  return &lease;
}

}  // namespace

Wait::Wait(Runtime& runtime, std::string_view caller, Kind of_kind)
    : Goal(of_kind),
      runtime_(runtime),
      caller_(caller),
      waiter_{thread_number(), ExecutionScope::operation_in(&runtime), false, {}} {
  if (!ExecutionScope::may_wait()) {
    throw Error(std::string(caller) +
                ": cannot wait inside a compute or copy body, or a destructor or callback that the "
                "engine runs; name the variable in the access list, or push to the blocking lane");
  }
  if (const auto& watchdog = runtime.settings().watchdog) report_at_ = Clock::now() + *watchdog;
}

Wait::Wait(Runtime& runtime, std::string_view caller, std::optional<Clock::time_point> deadline,
           const Variable* subject)
    : Wait(runtime, caller, Kind::some) {
  subject_ = subject;
  deadline_ = deadline;
  waiter_.timed = deadline.has_value();
}

Wait::~Wait() { unlist(); }

void Wait::begin(const OrderLock& lock, AccessList accesses) {
  DependencyTracker& tracker = runtime_.tracker();
  const bool polls = deadline_ && waiter_.body == nullptr && Clock::now() >= *deadline_;
  for (const Access& access : accesses) {
    const Access turn = Internals::access(*Internals::variable(access),
                                          access.mode() == Mode::read ? Mode::read : Mode::write,
                                          Internals::extent(access));
    if (polls) {
      expired_ = expired_ || tracker.must_wait(lock, turn);
    } else {
      tracker.find_awaited(lock, turn, waiter_.targets);
    }
  }
  list(lock);
  if (waiter_.targets.size() != 1) return;
  // Mostly it waits for one operation that waits for nothing.
  const auto [op, seq] = waiter_.targets.front();
  prepared_ = op->lane == Lane::compute && op->kind == OpKind::body &&
              std::ranges::none_of(op->uses, [](Use use) { return use.mode() == Mode::commute; }) &&
              std::ranges::none_of(op->predecessors, [limit = seq](const Operation* earlier) {
                return earlier->status.number() < limit;
              });
}

void Wait::list(const OrderLock& lock) {
  left_ = waiter_.targets.size();
  if (left_ == 0) return;
  runtime_.waits().add(lock, waiter_, caller_);
  listed_ = true;
  awaits_kernel_ = runtime_.kernels().hurry(lock);
}

void Wait::unlist() noexcept {
  if (!std::exchange(listed_, false)) return;
  const OrderLock lock(runtime_.tracker().lock());
  runtime_.waits().remove(lock, waiter_);
}

bool Wait::done() noexcept {
  // The newest mostly ends last, so this sleeps about once.
  for (; left_ != 0; --left_) {
    const Handle target = waiter_.targets[left_ - 1];
    if (target.op->status.number() == target.seq) break;
  }
  return left_ == 0;
}

bool Wait::finish(const FunctionRef<bool()>* give_up) {
  if (expired_) {
    const ScopedGilRelease gil;  // A loop of polls must let the work have the interpreter's lock.
    return false;
  }
  if (!done()) help();
  return done() || sleep(give_up);
}

bool Wait::for_all(Runtime& runtime, std::optional<Clock::time_point> deadline) {
  DependencyTracker& tracker = runtime.tracker();
  Wait wait(runtime, "wait_all", Kind::any);
  wait.deadline_ = deadline;
  wait.waiter_.timed = deadline.has_value();
  wait.barrier_ = tracker.next_seq();
  // Looking through all the records costs more than waiting a moment for the last few to end.
  if (tracker.pending() != 0) {
    wait.awaits_kernel_ = runtime.kernels().hurry(OrderLock(tracker.lock()));
    wait.help();
  }
  for (std::vector<Handle>& targets = wait.waiter_.targets; tracker.pending() != 0;) {
    wait.unlist();
    targets.clear();
    OrderLock lock(tracker.lock());
    tracker.for_each_pending(lock, [&](Operation& op) {
      if (op.origin < wait.barrier_) targets.push_back({&op, op.seq});
    });
    if (targets.empty()) break;
    std::swap(targets.back(), *std::ranges::max_element(targets, {}, &Handle::seq));
    wait.list(lock);
    lock.unlock();
    if (!wait.sleep()) return false;
  }
  return true;
}

void Wait::help() noexcept {
  gil_.emplace();
  // The watchdog must be able to speak while a body is stuck.
  if (!deadline_ && !ExecutionScope::active() && !report_at_ &&
      (!gil_->interpreted() || awaits_kernel_)) {
    if (gil_->interpreted()) helps_until_ = Clock::now() + tuning::brief_work;
    return runtime_.dispatcher().compute().help(*this);
  }
  if (!gil_->interpreted() || !(runtime_.settings().may_spin() || poll())) return;
  const Clock::time_point end = std::min(Clock::now() + tuning::interpreter_spin_time,
                                         deadline_.value_or(Clock::time_point::max()));
  while (!reached(true) && spin_until(Clock::now() + tuning::poll_interval) < end) {
  }
}

void Wait::prepare() noexcept try {
  if (barrier_ != 0 || std::exchange(prepared_, true)) return;
  const OrderLock lock(runtime_.tracker().lock());
  for (const WaitGraph::Node& node : runtime_.waits().walk(lock, waiter_.targets))
    needed_.push_back(node.seq);
  std::ranges::sort(needed_);
} catch (const std::bad_alloc&) {
  needed_.clear();
}

bool Wait::wants(const Task& task) noexcept {
  const Operation& op = operation_of(task);
  if (helps_until_ && !Kernels::is_brief(op)) return false;
  if (barrier_ != 0) return op.origin < barrier_;
  const std::uint64_t seq = op.kind == OpKind::node ? op.graph->run_seq() : op.seq;
  return seq == waiter_.targets.back().seq || std::ranges::binary_search(needed_, seq);
}

/// A poll may take as long as a transfer does.
bool Wait::poll() const noexcept { return !deadline_ && !report_at_ && poll_library(); }

bool Wait::reached(bool idle) noexcept {
  if (idle) poll();
  if (helps_until_ && Clock::now() >= *helps_until_) return true;
  return barrier_ == 0 ? done() : idle && runtime_.tracker().pending() == 0;
}

/// Moves what it needs ahead of other work, unless that is most of the work anyway.
void Wait::expedite() noexcept try {
  const std::size_t most = std::min(tuning::most_expedited, runtime_.tracker().pending() / 2);
  if (barrier_ != 0 || left_ > most) return;
  const OrderLock lock(runtime_.tracker().lock());
  const auto nodes = runtime_.waits().walk(lock, std::span(waiter_.targets).first(left_), most);
  if (nodes.size() > most) return;
  for (const WaitGraph::Node& node : nodes) runtime_.dispatcher().expedite(lock, *node.op, 0);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they run in their own time.
}

bool Wait::sleep(const FunctionRef<bool()>* give_up) {
  using namespace std::chrono_literals;
  if (deadline_ && Clock::now() >= *deadline_) return false;
  if (!gil_) gil_.emplace();
  expedite();
  const Executor::Sleep sleep(
      runtime_.dispatcher().compute());  // It wakes a worker, if one is needed.
  const PollingPause pause;
  while (!done()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point until = deadline_.value_or(now + 1h);
    if (now >= until) return false;
    if (report_at_ && now >= *report_at_) {
      report_at_ = Clock::time_point::max();
      report_stall(runtime_, caller_, waiter_.targets, subject_);
    }
    until = std::min(until, report_at_.value_or(until));
    gil_->poll(now);
    if (gil_->interpreted()) until = std::min(until, now + ScopedGilRelease::poll_interval);
    runtime_.dispatcher().await(waiter_.targets[left_ - 1], until - now);
    if (give_up != nullptr && !done() && (*give_up)()) return false;
  }
  return true;
}

Clock::time_point deadline_after(double seconds) noexcept {
  constexpr double century = 3.2e9;  // Longer ones would overflow the clock.
  const std::chrono::duration<double> timeout(seconds > 0 ? std::min(seconds, century) : 0);
  return Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
}

bool wait_until(Runtime& runtime, const Access& access, std::string_view caller,
                std::optional<Clock::time_point> deadline, const FunctionRef<bool()>* give_up) {
  runtime.check({access}, caller);
  Wait wait(runtime, caller, deadline, Internals::variable(access));
  OrderLock lock(runtime.tracker().lock());
  wait.begin(lock, {access});
  lock.unlock();
  return wait.finish(give_up);
}

Lease acquire(Runtime& runtime, AccessList accesses, std::string_view caller,
              std::source_location site) {
  runtime.claim(accesses, caller);
  Operation* const op = await_lease(runtime, accesses, caller, site);
  if (op == nullptr) {
    for (const Access& access : accesses) {
      if (access.mode() != Mode::overwrite) report(runtime, runtime.failures().of(access));
    }
    return {};
  }
  trace_start(*op);
  if (const FailurePtr failure = FailureLog::of_inputs(*op)) {
    (void)runtime.dispatcher().release_successors(*op, Dispatcher::outside());
    report(runtime, failure);
  }
  op->phase = Phase::open;
  return Internals::token<Lease>(runtime.shared_from_this(), *op);
}

void report(Runtime& runtime, const FailurePtr& failure) {
  if (!failure) return;
  runtime.host().stop_if_exiting();
  failure->report(runtime.tracker().next_seq());
  throw failure->error();
}

void report_stall(Runtime& runtime, std::string_view caller, std::span<const Handle> targets,
                  const Variable* subject) noexcept try {
  const Clock::duration waited = runtime.settings().watchdog.value_or(Clock::duration());
  std::ostringstream text;
  text << "after " << std::chrono::duration<double>(waited).count() << " s, " << caller;
  if (subject != nullptr && !subject->name.empty()) text << " on variable " << quote(subject->name);
  OrderLock lock(runtime.tracker().lock());
  text << ' ' << runtime.waits().explain(lock, targets);
  lock.unlock();
  warn(text.str());
} catch (const std::bad_alloc&) {
  warn("a wait has lasted long, and there is no memory to explain it");
}

}  // namespace plait::detail
