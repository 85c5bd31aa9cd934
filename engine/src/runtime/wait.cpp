#include "runtime/wait.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <new>
#include <sstream>
#include <string>

#include "base/poller.h"
#include "base/text.h"
#include "base/tuning.h"
#include "deps/compiled_graph.h"
#include "runtime/call_frame.h"

namespace plait::detail {
namespace {

bool is_brief(const Operation& op) noexcept { return op.built_in >= BuiltIn::brief; }

/// Pushes a lease and waits for its turn. Returns null if the engine has ended.
Operation* await_lease(Runtime& runtime, AccessList accesses, std::string_view caller,
                       std::source_location site) {
  Wait wait(runtime, caller);
  OrderLock lock(runtime.tracker().lock());
  if (!runtime.ended()) wait.begin(lock, accesses);
  if (runtime.ended()) return nullptr;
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

Wait::Wait(Runtime& runtime, std::string_view caller, std::optional<Clock::time_point> deadline,
           const Variable* subject)
    : runtime_(runtime),
      caller_(caller),
      subject_(subject),
      waiter_{thread_number(), CallFrame::operation_in(&runtime), deadline.has_value()},
      deadline_(deadline) {
  if (!CallFrame::may_wait()) {
    throw Error(std::string(caller) +
                ": cannot wait inside a compute, copy or main-thread body, or a destructor or "
                "callback that the engine runs; name the variable in the access list, or push to "
                "the blocking lane (a body gets a Value's data as an argument, from submit)");
  }
  if (const auto& watchdog = runtime.settings().watchdog) report_at_ = Clock::now() + *watchdog;
}

Wait::~Wait() {
  if (taken_ != nullptr) (void)runtime_.dispatcher().distribute(JobList(*taken_));
  if (!listed_) return;
  const bool gave_up = waiter_.checking || left_ != 0;
  const OrderLock lock(runtime_.tracker().lock());
  runtime_.waits().remove(lock, waiter_, gave_up);
}

void Wait::begin(OrderLock& lock, AccessList accesses, const FunctionRef<bool(OpRef)>* count) {
  DependencyTracker& tracker = runtime_.tracker();
  const bool polls = deadline_ && waiter_.body == nullptr && Clock::now() >= *deadline_;
  const auto find_targets = [&]() PLAIT_UNCHECKED {
    runtime_.deferrals().close_before(lock, accesses, place_for_taken());
    waiter_.targets.clear();
    for (const Access& access : accesses) {
      const Access turn = Internals::access(
          *Internals::variable(access), read_or_write(access.mode()), Internals::extent(access));
      if (polls) {
        expired_ = expired_ || tracker.must_wait(lock, turn);
      } else {
        tracker.find_awaited(lock, turn, waiter_.targets);
      }
    }
    if (count != nullptr) std::erase_if(waiter_.targets, std::not_fn(*count));
    left_ = waiter_.targets.size();
  };
  find_targets();
  if (left_ == 0) return;
  list(lock);
  runtime_.waits().check(lock, waiter_, caller_, find_targets);
  awaits_brief_ = left_ != 0 && tracker.is_pending(lock, waiter_.targets.back()) &&
                  is_brief(*waiter_.targets.back().op) && may_run_built_in(runtime_.settings());
  if (left_ != 1) return;

  // Mostly it waits for one operation that waits for nothing.
  const auto [op, seq] = waiter_.targets.front();
  prepared_ = op->lane == Lane::compute && op->kind == OpKind::body &&
              !op->has_use(&Use::commutes) && !tracker.is_pending(lock, op->awaited) &&
              op->predecessors.size() <= tuning::walk_stride &&
              !any_pending_before(seq, op->predecessors);
  if (prepared_) only_ = {op, seq, op->cpu};
}

void Wait::list(const OrderLock& lock) {
  listed_ = true;
  runtime_.waits().add(lock, waiter_);
}

Operation** Wait::place_for_taken() noexcept {
  return !deadline_ && !report_at_ && may_run_built_in(runtime_.settings()) ? &taken_ : nullptr;
}

/// A waiter cannot take pieces of a worker's loop, but a worker can take a waiter's. So no worker
/// is offered what the waiter has closed.
void Wait::run_taken() noexcept {
  if (taken_ == nullptr) return;
  Operation& op = *std::exchange(taken_, nullptr);
  Executor& compute = runtime_.dispatcher().compute();
  if (barrier_ == 0 && done()) return compute.submit(JobList(op));
  gil_.emplace();
  if (op.built_in == BuiltIn::slight) {
    RunContext context = Dispatcher::outside();
    (void)runtime_.dispatcher().run(op, context);
    return;
  }
  helps_until_ = Clock::now() + tuning::poll_time;
  compute.run_or_submit(op, *this);
  helps_until_.reset();
}

bool Wait::done() noexcept {
  if (waiter_.scope != nullptr) return !waiter_.scope->full();
  // The newest mostly ends last, so this sleeps about once.
  for (; left_ != 0; --left_) {
    const OpRef target = waiter_.targets[left_ - 1];
    if (target.op->status.number() == target.seq) break;
  }
  return left_ == 0;
}

bool Wait::finish(const FunctionRef<bool()>* give_up) {
  run_taken();
  runtime_.dispatcher().main_thread().serve();
  if (expired_) {
    const ScopedGilRelease gil;  // A loop of polls must let the work have the interpreter's lock.
    return false;
  }
  if (!done()) help();
  return done() || sleep(give_up);
}

bool Wait::for_all(Runtime& runtime, std::optional<Clock::time_point> deadline) {
  DependencyTracker& tracker = runtime.tracker();
  Wait wait(runtime, "wait_all", deadline);
  {
    OrderLock lock(tracker.lock());
    runtime.deferrals().close_all(lock, wait.place_for_taken());
    wait.barrier_ = tracker.next_seq();
    if (tracker.pending() == 0) return true;
    wait.list(lock);
  }
  wait.run_taken();
  runtime.dispatcher().main_thread().serve();
  // Looking through all the records costs more than waiting a moment for the last few to end.
  wait.help();
  for (std::vector<OpRef>& targets = wait.waiter_.targets; tracker.pending() != 0;) {
    OrderLock lock(tracker.lock());
    targets.clear();
    wait.waiter_.checking = true;
    const bool found_all = tracker.find_pending(lock, wait.barrier_, targets);
    wait.left_ = targets.size();
    runtime.waits().check(lock, wait.waiter_, wait.caller_, [] {});
    wait.waiter_.checking = false;
    if (targets.empty() && found_all) break;
    lock.unlock();
    if (!wait.done() && !wait.sleep()) return false;
  }
  return true;
}

void Wait::for_limit(Runtime& runtime, ScopeState& scope, FunctionRef<void()> check) {
  Wait wait(runtime, "push");
  wait.waiter_.scope = &scope;
  wait.list(OrderLock(runtime.tracker().lock()));
  const auto checked = [&] {
    if (wait.waiter_.indexed) check();
    return false;
  };
  const FunctionRef<bool()> give_up = checked;
  checked();
  wait.finish(&give_up);
}

[[gnu::noinline]] void Wait::catch_up(Runtime& runtime, AccessList accesses) {
  Wait wait(runtime, "push");
  OrderLock lock(runtime.tracker().lock());
  runtime.deferrals().close_before(lock, accesses, wait.place_for_taken());
  if (wait.taken_ == nullptr) return;
  wait.waiter_.targets = {{wait.taken_, wait.taken_->seq}};
  wait.left_ = 1;
  wait.list(lock);
  lock.unlock();
  wait.run_taken();
}

void Wait::help() noexcept {
  if (!gil_) gil_.emplace();
  if (gil_->interpreted()) helps_until_ = Clock::now() + tuning::poll_time;
  // The watchdog must be able to speak while a body is stuck.
  if (!deadline_ && !CallFrame::active() && !report_at_ &&
      (!gil_->interpreted() || awaits_brief_)) {
    return runtime_.dispatcher().compute().help(*this);
  }
  if (!gil_->interpreted() || !(runtime_.settings().may_spin() || poll())) return;
  const Clock::time_point end =
      std::min(Clock::now() + tuning::spin_time, deadline_.value_or(Clock::time_point::max()));
  while (!reached(true)) {
    const Clock::time_point now = spin_until(Clock::now() + tuning::small_body / 2);
    if (now >= end) return;
  }
}

std::span<const WaitPredicate::Candidate> Wait::prepare(std::size_t most) noexcept try {
  if (only_.job != nullptr) return {&only_, 1};
  if (prepared_) return needed_;
  prepared_ = true;
  OrderLock lock(runtime_.tracker().lock());
  if (barrier_ != 0 || waiter_.scope != nullptr) {
    runtime_.tracker().for_each_recent(lock, [&](Operation& op) {
      if (wants(op)) add_candidate(op);
    });
    return needed_;
  }
  for (const WaitGraph::Node& node : runtime_.waits().walk(lock, waiter_.targets, most)) {
    Operation* const op = runtime_.waits().pending(lock, node);
    if (op != nullptr && (!helps_until_ || is_brief(*op))) add_candidate(*op);
    lock.yield();
  }
  lock.unlock();
  std::ranges::sort(needed_, {}, &Candidate::seq);
  return needed_;
} catch (const std::bad_alloc&) {
  needed_.clear();
  return {};
}

/// Adds a pending operation, with the first nodes of a graph's run. It needs the order lock.
void Wait::add_candidate(Operation& op) {
  needed_.push_back({&op, op.seq, op.cpu});
  if (op.kind != OpKind::run) return;
  const std::span<Operation* const> nodes = op.graph->nodes();
  for (std::size_t i = 0; i != nodes.size() && needed_.size() < tuning::most_expedited; ++i)
    needed_.push_back({nodes[i], op.graph->seq_of(i, op), nodes[i]->cpu});
}

bool Wait::wants(const Job& job) noexcept {
  const Operation& op = operation_of(job);
  if (helps_until_ && !is_brief(op)) return false;
  if (barrier_ != 0) return op.origin < barrier_;
  if (waiter_.scope != nullptr) {
    // While a pusher ran a long body, the other threads would run dry.
    return runtime_.settings().pusher_helps && runtime_.dispatcher().compute().is_short(op) &&
           op.has_use([&](Use use) { return &use.var() == &waiter_.scope->var(); });
  }
  const std::uint64_t seq = op.kind == OpKind::node ? op.graph->run_seq() : op.seq;
  return seq == waiter_.targets.back().seq ||
         std::ranges::binary_search(needed_, seq, {}, &Candidate::seq);
}

/// A poll may take as long as a transfer does.
bool Wait::poll() const noexcept { return !deadline_ && !report_at_ && poll_library(); }

bool Wait::reached(bool idle) noexcept {
  if (idle) poll();
  if (runtime_.dispatcher().main_thread().has_work_here()) return true;
  if (helps_until_ && Clock::now() >= *helps_until_) return true;
  // A pusher that has begun to help goes on until several pushes will fit.
  if (waiter_.scope != nullptr && !idle)
    return waiter_.scope->pending() <= waiter_.scope->limit() / 2;
  return barrier_ == 0 ? done() : idle && runtime_.tracker().pending() == 0;
}

/// Moves what this thread waits for ahead of other work, unless that is most of the work anyway.
void Wait::expedite() noexcept try {
  const std::size_t most = std::min(tuning::most_expedited, runtime_.tracker().pending() / 2);
  if (barrier_ != 0 || waiter_.scope != nullptr || left_ > most) return;
  OrderLock lock(runtime_.tracker().lock());
  const auto nodes = runtime_.waits().walk(lock, std::span(waiter_.targets).first(left_), most);
  if (nodes.size() > most) return;
  for (const WaitGraph::Node& node : nodes) {
    if (Operation* const op = runtime_.waits().pending(lock, node))
      runtime_.dispatcher().expedite(lock, *op, 0);
  }
  lock.unlock();
  runtime_.dispatcher().compute().flush(false);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they run in their own time.
}

/// Throws if this blocking body holds a thread that what it waits for can get in no other way.
void Wait::require_thread() {
  if (waiter_.body == nullptr || deadline_) return;
  // Only the body's own thread can let another operation have the schedule's one place.
  const bool is_serial_piece =
      runtime_.settings().schedule == Schedule::serial && !CallFrame::has_own();
  if (!is_serial_piece && !runtime_.dispatcher().lane(Lane::blocking).starved()) return;
  OrderLock lock(runtime_.tracker().lock());
  for (const auto& node : runtime_.waits().walk(lock, waiter_.targets, tuning::most_expedited)) {
    const Operation* const op = runtime_.waits().pending(lock, node);
    if (op == nullptr || node.started) continue;
    if (is_serial_piece) {
      throw Error(std::string(caller_) + ": under the serial schedule, " +
                  title_of(op->name(), op->site) +
                  " cannot start while this body runs a oneTBB loop; wait after the loop");
    }
    if (op->lane != Lane::blocking || node.blocked) continue;
    throw Error(std::string(caller_) + ": " + title_of(op->name(), op->site) +
                " needs a thread, but the system refuses one, and all the blocking lane's threads "
                "are waiting; nest fewer blocking operations, or await in a coroutine");
  }
}

/// Returns whether it ran main-thread work in place of sleeping.
bool Wait::sleep_once(Clock::duration at_most) {
  if (waiter_.scope == nullptr)
    return runtime_.dispatcher().await(waiter_.targets[left_ - 1], at_most);
  const EventCount::Key key = waiter_.scope->below_limit().prepare_wait();
  if (!waiter_.scope->full()) return false;
  return runtime_.dispatcher().sleep(waiter_.scope->below_limit(), key, at_most);
}

bool Wait::sleep(const FunctionRef<bool()>* give_up) {
  if (deadline_ && Clock::now() >= *deadline_) return false;
  if (!gil_) gil_.emplace();
  expedite();
  if (waiter_.indexed) runtime_.dispatcher().note_progress();
  const Executor::Sleeper sleeper(runtime_.dispatcher().compute());
  const PollingPause pause;
  while (!done()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point until = deadline_.value_or(Clock::time_point::max());
    if (now >= until) return false;
    require_thread();
    if (report_at_ && now >= *report_at_) {
      report_at_ = Clock::time_point::max();
      const std::vector<OpRef> members =
          waiter_.scope != nullptr ? members_of(runtime_, *waiter_.scope) : waiter_.targets;
      report_stall(runtime_, caller_, members, subject_);
    }
    until = std::min(until, report_at_.value_or(until));
    gil_->poll(now);
    if (gil_->interpreted()) until = std::min(until, now + tuning::poll_time);
    const bool has_served = sleep_once(until - now);
    if (has_served && !done()) help();
    if (give_up != nullptr && !done() && (*give_up)()) return false;
  }
  return true;
}

std::vector<OpRef> members_of(Runtime& runtime, const ScopeState& scope) {
  std::vector<OpRef> members;
  const OrderLock lock(runtime.tracker().lock());
  runtime.tracker().find_awaited(lock, scope.after_all(), members);
  return members;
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
  if (!wait.finish(give_up)) return false;
  if (tsan::must_tell()) {
    tsan::acquire_turn(*Internals::variable(access), access.mode());
    tsan::count_wait();
  }
  return true;
}

Lease acquire(Runtime& runtime, AccessList accesses, std::string_view caller,
              std::source_location site) {
  runtime.prepare_push(accesses, caller);
  Operation* const op = await_lease(runtime, accesses, caller, site);
  if (op == nullptr) {
    tsan::acquire(&runtime);
    for (const Access& access : accesses) {
      if (access.mode() != Mode::overwrite) report(runtime, runtime.failures().of(access));
    }
    return {};
  }
  trace_start(*op);
  if (tsan::must_tell()) {
    tsan::acquire_turn(*op);
    tsan::count_wait();
  }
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

void report_stall(Runtime& runtime, std::string_view caller, std::span<const OpRef> targets,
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
