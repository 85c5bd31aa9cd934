// How an operation is run and ended.

#include "runtime/dispatcher.h"

#include <bit>
#include <utility>

#include "base/internals.h"
#include "base/tuning.h"
#include "deps/compiled_graph.h"
#include "deps/declared_order.h"
#include "platform/thread.h"
#include "runtime/call_frame.h"
#include "trace/recorder.h"

namespace plait::detail {

Job* Dispatcher::link(Job& job) noexcept {
  Operation* const awaited = tracker_.link(operation_of(job));
  if (awaited == &job) [[unlikely]]
    note_progress();  // The job now waits for a commute lock.
  return awaited;
}

namespace {

/// The uses that decide where a job runs.
std::span<const Use> first_uses(const Job& job) noexcept {
  const Operation& op = operation_of(job);
  return {op.uses.begin(), std::min<std::size_t>(op.uses.size(), 8)};
}

}  // namespace

// A program that keeps to its homes only reads them.
void Dispatcher::set_home(const Job& job, std::uint32_t home) const noexcept {
  for (const Use use : first_uses(job)) {
    if (use.mode() != Mode::read && use.var().home.load(std::memory_order_relaxed) != home)
      use.var().home.store(home, std::memory_order_relaxed);
  }
}

bool Dispatcher::is_foreign(const Job& job, std::uint32_t home) const noexcept {
  int balance = 0;
  for (const Use use : first_uses(job)) {
    const std::uint32_t other = use.var().home.load(std::memory_order_relaxed);
    if (other != 0) balance += other == home ? 1 : -1;
  }
  return balance < 0;
}

PLAIT_FLATTEN JobList Dispatcher::run(Job& job, RunContext& context) noexcept {
  Operation& op = operation_of(job);
  PLAIT_ASSERT(op.status.pending() && op.unchecked == 0);
  const CallFrame frame(&runtime_, &op);
  op.phase.store(Phase::running, std::memory_order_relaxed);
  if (tsan::must_tell()) tsan::acquire_turn(op, op.starts_early());
  if (op.has(Operation::driven)) return drive(op, context);

  // The successor's record comes into cache while the body runs.
  if (const Job* successor = op.status.newest_successor()) {
    prefetch_to_write(successor);
    __builtin_prefetch(&operation_of(*successor).uses);
    operation_of(*successor).prefetch();
  }
  trace_start(op);
  FailurePtr failure;
  if (op.has(Operation::stoppable) || failures_.any() || abandoning()) [[unlikely]] {
    failure = reason_to_skip(op);
    if (failure) return complete(op, std::move(failure), context);
  }
  try {
    call_body(op, context);
  } catch (...) {
    op.thrown = std::current_exception();
    if (!op.type->async) failure = failures_.add(op, std::exchange(op.thrown, nullptr));
  }
  if (!op.type->async) return complete(op, std::move(failure), context);

  trace_return(op);
  if (tsan::must_tell()) tsan::hand_on(op);
  Phase running = Phase::running;
  if (!op.phase.compare_exchange_strong(running, Phase::open))
    return complete_async(op, context);  // The completion has fired already.
  note_progress(context);
  return {};
}

[[gnu::noinline]] JobList Dispatcher::drive(Operation& op, RunContext& context) noexcept {
  const JobList ready = op.driver->drive(op, context);
  note_progress(context);
  return ready;
}

[[gnu::noinline]] FailurePtr Dispatcher::reason_to_skip(Operation& op) noexcept {
  FailurePtr reason = find_reason_to_skip(op);
  if (reason) op.notes.fetch_or(Operation::skipped, std::memory_order_relaxed);
  return reason;
}

FailurePtr Dispatcher::find_reason_to_skip(const Operation& op) noexcept {
  const bool abandoning = this->abandoning();
  if (failures_.any() && (!op.has(Operation::always) || abandoning)) {
    if (const FailurePtr input = FailureLog::of_inputs(op)) return failures_.pass_on(op, input);
  }
  if (is_stopped(op)) return failures_.add(op, failures_.cancelled);
  if (op.lane == Lane::main_thread && main_thread().closed())
    return failures_.add(op, make_error(MainThread::why_closed));
  if (abandoning && (op.kind != OpKind::internal || !op.uses.empty())) {
    return failures_.add(op, make_error(why_abandoned));
  }
  return nullptr;
}

void Dispatcher::call_body(Operation& op) {
  Context context = Internals::context(runtime_, op);
  op.type->invoke(op.closure.data(), context);
}

[[gnu::noinline]] void Dispatcher::call_on_other_lane(Operation& op) {
  if (op.lane == Lane::main_thread) {
    // For a body that is called again, as a coroutine's is.
    if (!main_thread().is_here()) throw Error(MainThread::why_closed);
    return call_body(op);
  }
  // The engine's threads block signals, but a process that the body starts must not inherit that.
  const ScopedSignalMask mask(op.signals);
  CallFrame frame(&runtime_, &op);
  if (op.lane == Lane::blocking) frame.allow_waits();
  call_body(op);
}

[[gnu::noinline]] void Dispatcher::call_timed(Operation& op, RunContext& context) {
  const Clock::time_point before = Clock::now();
  const Clock::time_point start = Clock::now();
  call_body(op);
  context.body_time = (Clock::now() - start) - (start - before);  // Less the clock's own time.
}

[[gnu::noinline]] JobList Dispatcher::complete_async(Operation& op,
                                                     const RunContext& context) noexcept {
  if (tsan::must_tell()) tsan::acquire_turn(op);
  FailurePtr failure;
  if (op.thrown || op.cause) failure = failures_.add(op, op.thrown ? op.thrown : op.cause);
  op.thrown = nullptr;
  op.cause = nullptr;
  return complete(op, std::move(failure), context);
}

JobList Dispatcher::complete(Operation& op, FailurePtr failure,
                             const RunContext& context) noexcept {
  bool ran = true;
  if (op.notes.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    ran = !op.has(Operation::skipped);
    if (op.has(Operation::child_threw) && op.thrown && !failure)
      failure = failures_.add(op, op.thrown);
  }
  destroy_attachments(op);
  trace_end(op, failure != nullptr);
  if (failure || failures_.any()) [[unlikely]]
    failures_.propagate(op, failure, ran);
  if (op.has(Operation::stoppable)) [[unlikely]]
    leave_scope(op, failure, failures_);
  failure = nullptr;
  return release_successors(op, context);
}

void destroy_attachments(Operation& op) noexcept {
  PLAIT_ASSERT(AdaptiveLock::none_held());
  if (op.kind != OpKind::node && op.type->destroy != nullptr) op.type->destroy(op.closure.data());
  if (op.notes.load(std::memory_order_relaxed) == 0) [[likely]]
    return;
  if (op.has(Operation::child_threw)) op.thrown = nullptr;
  op.notes.fetch_and(Operation::excused, std::memory_order_relaxed);
  destroy_kept(op);
}

void destroy_kept(Operation& op) noexcept {
  if (op.kept.load(std::memory_order_relaxed) == nullptr) return;
  for (Kept* kept = op.take_kept(); kept != nullptr;) delete std::exchange(kept, kept->next);
}

JobList Dispatcher::release_successors(Operation& op, const RunContext& context,
                                       bool kept) noexcept {
  trace_end(op, false);
  if (tsan::must_tell()) tsan::release_turn(op, &runtime_);
  const bool counted = op.kind != OpKind::node;
  auto [ready, watched_seq] = tracker_.release_successors(op, kept);
  if (!ready.empty()) ready = distribute(ready, context);
  if (counted) note_progress(context, 1);
  if (watched_seq != 0) parking_spot(watched_seq).notify();
  return ready;
}

JobList Dispatcher::distribute(JobList ready, const RunContext& context) const noexcept {
  JobList own;
  while (!ready.empty()) {
    // Each executor gets all its jobs at once, so that it takes the most urgent first.
    Executor& executor = executor_of(operation_of(ready.front()));
    JobList same;
    JobList others;
    while (Job* const job = ready.pop_front()) {
      JobList& list = &executor_of(operation_of(*job)) == &executor ? same : others;
      list.push_back(*job);
    }
    if (&executor == context.executor) {
      own = same;
    } else {
      executor.submit(same);
    }
    ready = others;
  }
  return own;
}

bool Dispatcher::await(OpRef target, Clock::duration at_most) noexcept {
  EventCount& end = parking_spot(target.seq);
  const EventCount::Key key = end.prepare_wait();
  if (!target.op->status.watch(target.seq)) return false;
  return sleep(end, key, at_most);
}

bool Dispatcher::await_progress(std::uint64_t count, Clock::duration at_most,
                                FunctionRef<bool()> still_needed) {
  const EventCount::Key key = progress_.prepare_wait();
  // Of `count` ends, some stripe gets this share, and so passes a multiple of it.
  const std::uint64_t share = std::max<std::uint64_t>(count / tracker_.stripes(), 1);
  progress_mask_.fetch_and(std::bit_floor(share) - 1);
  if (!still_needed()) return false;
  sleep(progress_, key, at_most);
  return true;
}

bool Dispatcher::sleep(EventCount& event, EventCount::Key key, Clock::duration at_most) noexcept {
  if (retry_threads(false)) at_most = std::min<Clock::duration>(at_most, tuning::poll_time);
  return main_thread().serve_or_sleep(event, key, at_most);
}

}  // namespace plait::detail
