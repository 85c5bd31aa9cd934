// How an operation is run and ended.

#include "runtime/dispatcher.h"

#include <optional>
#include <utility>

#include "base/internals.h"
#include "deps/compiled_graph.h"
#include "platform/thread.h"
#include "runtime/children.h"
#include "runtime/scope.h"
#include "trace/recorder.h"

namespace plait::detail {

PLAIT_FLATTEN TaskList Dispatcher::run(Task& task, RunContext& context) noexcept {
  Operation& op = operation_of(task);
  PLAIT_ASSERT(op.status.pending() && op.unchecked == 0);
  const ExecutionScope scope(&runtime_, &op);
  op.phase.store(Phase::running, std::memory_order_relaxed);
  if (op.has(Operation::driven)) return op.driver->drive(op, context);

  if (const Task* waiter = op.status.newest_waiter()) {  // It arrives while the body runs.
    prefetch_to_write(waiter);
    operation_of(*waiter).prefetch();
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
  Phase running = Phase::running;
  if (op.phase.compare_exchange_strong(running, Phase::open)) return {};
  return complete_async(op, context);  // Its completion has fired already.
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
  if (stop_token_of(op).stop_requested()) return failures_.add(op, failures_.cancelled);
  if (abandoning && (op.kind != OpKind::upkeep || !op.uses.empty())) {
    return failures_.add(op, make_error(why_abandoned));
  }
  return nullptr;
}

void Dispatcher::call_body(Operation& op) {
  Context context = Internals::context(runtime_, op);
  op.type->invoke(op.closure.data(), context);
}

/// For a body on another lane, or that the executor wants timed.
[[gnu::noinline]] void Dispatcher::call_with_care(Operation& op, RunContext& context) {
  if (op.lane != Lane::compute) {
    // The engine's threads block signals, but a process that the body starts must not inherit that.
    const ScopedSignalMask mask(op.signals);
    ExecutionScope scope(&runtime_, &op);
    if (op.lane == Lane::blocking) scope.allow_waits();
    return call_body(op);
  }
  const Clock::time_point before = Clock::now();
  const Clock::time_point start = Clock::now();
  call_body(op);
  context.body_time = (Clock::now() - start) - (start - before);  // Less the clock's own time.
}

[[gnu::noinline]] TaskList Dispatcher::complete_async(Operation& op,
                                                      const RunContext& context) noexcept {
  FailurePtr failure;
  if (op.thrown || op.cause) failure = failures_.add(op, op.thrown ? op.thrown : op.cause);
  op.thrown = op.cause = nullptr;
  return complete(op, std::move(failure), context);
}

TaskList Dispatcher::complete(Operation& op, FailurePtr failure,
                              const RunContext& context) noexcept {
  bool ran = true;
  if (op.notes.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    ran = !op.has(Operation::skipped);
    if (const std::exception_ptr thrown = Children::unclaimed(op); thrown && !failure)
      failure = failures_.add(op, thrown);
  }
  destroy_belongings(op);
  trace_end(op, failure != nullptr);
  if (failure || failures_.any()) [[unlikely]]
    failures_.propagate(op, std::exchange(failure, nullptr), ran);
  return release_successors(op, context);
}

void destroy_belongings(Operation& op) noexcept {
  PLAIT_ASSERT(SpinLock::none_held());
  if (op.kind != OpKind::node && op.type->destroy != nullptr) op.type->destroy(op.closure.data());
  if (op.notes.load(std::memory_order_relaxed) == 0) [[likely]]
    return;
  op.notes.fetch_and(Operation::excused, std::memory_order_relaxed);
  for (Kept* kept = op.take_kept(); kept != nullptr;) delete std::exchange(kept, kept->next);
}

TaskList Dispatcher::release_successors(Operation& op, const RunContext& context,
                                        bool kept) noexcept {
  trace_end(op, false);
  const bool counted = op.kind != OpKind::node;
  auto [ready, watched_seq] = tracker_.release_successors(op, kept);
  if (!ready.empty()) ready = distribute(ready, context);
  if (counted) {
    // After a `fork`, a new executor gives out the slots.
    const std::uint64_t count =
        tracker_.count_finished(context.executor == &compute() ? context.slot : UINT_MAX);
    if ((count & progress_mask_.load(std::memory_order_relaxed)) == 0) [[unlikely]] {
      progress_mask_.store(nobody_waits, std::memory_order_relaxed);
      progress_.notify();
    }
  }
  if (watched_seq != 0) ends_[watched_seq % ends_.size()].notify();
  return ready;
}

TaskList Dispatcher::distribute(TaskList ready, const RunContext& context) const noexcept {
  TaskList own;
  while (!ready.empty()) {
    // Those for one executor appear at once, so that it takes the right one first.
    Executor& executor = executor_of(operation_of(ready.front()));
    TaskList same;
    TaskList others;
    while (Task* const task = ready.pop_front())
      (&executor_of(operation_of(*task)) == &executor ? same : others).push_back(*task);
    &executor == context.executor ? void(own = same) : executor.submit(same);
    ready = others;
  }
  return own;
}

void Dispatcher::await(Handle target, Clock::duration at_most) noexcept {
  using namespace std::chrono_literals;
  EventCount& ends = ends_[target.seq % ends_.size()];
  const EventCount::Key key = ends.prepare_wait();
  if (retry_threads(false)) at_most = std::min<Clock::duration>(at_most, 10ms);
  if (target.op->status.watch(target.seq)) ends.wait(key, at_most);
}

bool Dispatcher::await_progress(std::uint64_t count, Clock::duration at_most,
                                FunctionRef<bool()> still_needed) {
  const EventCount::Key key = progress_.prepare_wait();
  // The mask only spares wake-ups. The timeout covers progress that it misses.
  const std::uint64_t share = count / static_cast<std::uint64_t>(settings_.bodies_at_once());
  progress_mask_.store(std::bit_floor(std::max<std::uint64_t>(share, 1)) - 1);
  if (!still_needed()) return false;
  progress_.wait(key, at_most);
  retry_threads(false);
  return true;
}

}  // namespace plait::detail
