// What one engine does around a `fork`.

#include <memory>
#include <vector>

#include "base/tuning.h"
#include "deps/scope_state.h"
#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {
namespace {

/// Whether the forking thread is inside `op`, or holds it as a lease.
bool is_own(const Operation& op) noexcept {
  bool inside = false;
  CallFrame::for_each_operation(
      [&](const Runtime&, const Operation& own) { inside = inside || &own == &op; });
  return inside || (op.kind == OpKind::lease && op.holder == thread_number());
}

bool has_started(const Operation& op) noexcept {
  if (op.has(Operation::skipped)) return false;
  return op.phase.load() >= Phase::running || op.has(Operation::partway) ||
         (op.has(Operation::reduces) && !op.has(Operation::unreduced));
}

void share_failures(const Variable& var, std::vector<FailurePtr>& kept) {
  if (!var.failure) return;
  kept.push_back(var.failure);
  if (var.settled == nullptr) return;
  for (const Variable& part : var.settled->variables) kept.push_back(part.failure);
}

}  // namespace

void Runtime::hold_pushes(bool hold) noexcept {
  OrderLock lock(tracker_.lock());
  deferrals_.close_all_or_warn(lock);
  forking_thread_ = hold ? thread_number() : 0;
  released_.notify();
}

void Runtime::drain_for_fork() noexcept {
  const std::uint64_t barrier = tracker_.next_seq();
  // Bodies may go on pushing for ever, so what they push from now on is given a second.
  const Clock::time_point deadline = Clock::now() + tuning::patience;
  const auto wanted = [&](const Operation& op) {
    return op.lane == Lane::compute && (op.status.number() < barrier || Clock::now() < deadline);
  };
  drain(wanted, deadline);
}

void Runtime::lock_for_fork() noexcept {
  sealing.lock();
  tracker_.lock().lock();
  failures_.lock_for_fork();
}

void Runtime::unlock_after_fork(bool in_child, std::vector<FailurePtr>& displaced) noexcept {
  failures_.unlock_after_fork();
  tracker_.lock().unlock();
  sealing.unlock();
  if (!in_child) return;
  ending_ = false;
  OrderLock lock(tracker_.lock());
  if (!ended()) restart_in_child(lock, displaced);
}

void Runtime::restart_in_child(OrderLock& lock, std::vector<FailurePtr>& displaced) {
  waits_.clear(lock);
  recorder_.forget();
  tracker_.remember_readers(lock, 0);
  forking_thread_ = 0;
  forked_at_ = tracker_.next_seq();
  dispatcher_.restart(lock);
  streams_.restart();
  deferrals_.restart(lock);
  backpressure_.restart(lock);

  failures_.share_listed(displaced);
  const std::exception_ptr cause = make_error("it was pending when the process forked");
  tracker_.restart(lock, [&](Operation& op) {
    if (is_own(op)) return true;
    // The closure is left as it is: another thread may have been in the middle of it.
    for (const Use use : op.uses) share_failures(use.var(), displaced);
    if (op.type == &ErasedBody<const Settle&, false>::type) {
      Variable& whole = reinterpret_cast<const Settle*>(op.closure.data())->parts->whole;
      share_failures(whole, displaced);
      failures_.settle(*parts_of(whole));
    }
    const FailurePtr& failure = displaced.emplace_back(failures_.add(op, cause));
    if (op.kind == OpKind::internal || op.kind == OpKind::lease) failure->reported_at = 1;
    failures_.propagate(op, failure, has_started(op));
    leave_scope(op, failure, failures_);
    op.notes = 0;
    (void)op.take_kept();
    std::construct_at(&op.thrown);
    return false;
  });
}

}  // namespace plait::detail
