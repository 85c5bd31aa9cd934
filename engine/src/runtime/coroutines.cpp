#include "runtime/coroutines.h"

#include <new>
#include <optional>
#include <utility>

#include "runtime/wait.h"

namespace plait::detail {
namespace {

/// The closure of an await's operation.
struct Awaiting {
  void operator()() const noexcept {}

  Await* first;
  Await* last;
};

Awaiting& awaiting(Operation& op) noexcept {
  return *std::launder(reinterpret_cast<Awaiting*>(op.closure.data()));
}

void deliver(Runtime& runtime, Await& await, const FailurePtr& failure) noexcept {
  try {
    report(runtime, failure);
    await.copy(await);
  } catch (...) {
    await.error = std::current_exception();
  }
}

}  // namespace

JobList Coroutines::drive(Operation& op, RunContext& context) noexcept {
  Dispatcher& dispatcher = runtime_.dispatcher();
  bool resumed = op.has(Operation::partway);
  if (!resumed) {
    trace_start(op);
    if (FailurePtr failure = dispatcher.reason_to_skip(op))
      return dispatcher.complete(op, std::move(failure), context);
  }
  FailurePtr failure;
  for (;; resumed = true) {
    if (resumed) runtime_.backpressure().count_resumption();
    try {
      std::optional<TracedSlice> slice;
      if (resumed) slice.emplace(runtime_.recorder(), op, SliceKind::resumed);
      dispatcher.call_body(op, context);
    } catch (...) {
      failure = runtime_.failures().add(op, std::current_exception());
    }
    if (!resumed) trace_return(op);
    if (failure || !op.has(Operation::partway)) break;
    runtime_.backpressure().count_suspension();
    if (tsan::must_tell()) tsan::hand_on(op);
    Phase running = Phase::running;
    if (op.phase.compare_exchange_strong(running, Phase::open)) return {};
    // The coroutine has been woken already.
    op.phase.store(Phase::running, std::memory_order_relaxed);
    if (tsan::must_tell()) tsan::acquire_turn(op);
  }
  return dispatcher.complete(op, std::move(failure), context);
}

bool Awaits::add(Await& await, const Var& var, bool quick) {
  DependencyTracker& tracker = runtime_.tracker();
  Variable& state = *Internals::variable(var);
  // The wait graph of one engine cannot point into another.
  const bool own = await.task != nullptr && &Internals::runtime(await.task->context()) == &runtime_;
  Operation* const task = own ? &Internals::operation(await.task->context()) : nullptr;

  OrderLock lock(tracker.lock());
  runtime_.deferrals().close_before(lock, {reads(var)});
  // Before the rest, since it may let the lock go.
  if (task != nullptr) runtime_.waits().check_await(lock, *task, state);
  if (runtime_.ended()) {
    lock.unlock();
    tsan::acquire(&runtime_);
    deliver(runtime_, await, runtime_.failures().of(state));
    return false;
  }
  if (quick && runtime_.is_ready(lock, reads(var))) {
    await.copy(await);
    return false;
  }

  const OpRef last = state.history.predecessors(Mode::write).back();
  if (tracker.is_pending(lock, last) && last.op->has(Operation::joinable)) {
    Awaiting& list = awaiting(*last.op);
    list.last->next = &await;
    list.last = &await;
    tsan::release(last.op->clock());
    if (task != nullptr) task->awaited = last;
    return true;
  }
  const Awaiting closure{&await, &await};
  const PushOptions options{.name = "(await)", .priority = task == nullptr ? 0 : task->priority};
  Operation& op = runtime_.push_own(lock, {.accesses = {reads(var)},
                                           .body = body_of(closure),
                                           .options = options,
                                           .site = {},
                                           .kind = OpKind::internal,
                                           .driver = this});
  op.notes.store(Operation::joinable, std::memory_order_relaxed);
  if (task != nullptr) task->awaited = {&op, op.seq};
  runtime_.backpressure().count_suspension();
  // The coroutine may soon have dropped the last handle of this engine.
  const std::shared_ptr<Runtime> kept = runtime_.shared_from_this();
  const bool flush = runtime_.dispatcher().append(lock, op);
  lock.unlock();
  if (flush) kept->dispatcher().compute().flush(false);
  return true;
}

JobList Awaits::drive(Operation& op, RunContext& context) noexcept {
  trace_start(op);
  runtime_.backpressure().count_resumption();
  {
    const OrderLock lock(runtime_.tracker().lock());
    op.notes.store(0, std::memory_order_relaxed);
  }
  tsan::acquire(op.clock());  // Others may have joined it until now.
  FailurePtr failure = runtime_.dispatcher().reason_to_skip(op);
  for (Await* next = awaiting(op).first; next != nullptr;) {
    Await& await = *next;
    next = await.next;  // Before the wake-up, which may destroy it.
    deliver(runtime_, await, failure);
    wake(await);
  }
  return runtime_.dispatcher().complete(op, std::move(failure), context);
}

void Awaits::wake(Await& await) noexcept {
  if (await.task != nullptr) return await.task->wake();
  const std::coroutine_handle<> frame = await.frame;
  try {
    runtime_.push({{}, body_of(frame), {.name = "(resume)"}, {}, OpKind::internal});
  } catch (const std::exception&) {
    frame.resume();
  }
}

}  // namespace plait::detail
