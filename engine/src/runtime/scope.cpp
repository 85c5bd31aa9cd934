#include "runtime/scope.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/tuning.h"
#include "runtime/call_frame.h"
#include "runtime/wait.h"

namespace plait::detail {
namespace {

/// Has `wait` wait for the operations of `scope` that `count`.
void begin(Wait& wait, Runtime& runtime, const ScopeState& scope, FunctionRef<bool(OpRef)> count) {
  OrderLock lock(runtime.tracker().lock());
  wait.begin(lock, {scope.after_all()}, &count);
}

/// Whether a push ignores the limit: its thread cannot wait, or its body counts against the limit.
bool is_exempt(const Runtime& runtime, const ScopeState& scope) noexcept {
  const Operation* const body = CallFrame::operation_in(&runtime);
  return !CallFrame::may_wait() || (body != nullptr && body->scope == &scope);
}

/// Throws `Error` if all the places are held by operations that wait for this thread's own lease or
/// operation.
void refuse_deadlock(Runtime& runtime, const ScopeState& scope) {
  const std::vector<OpRef> members = members_of(runtime, scope);
  std::size_t stuck = 0;
  // The loop stops once too few are left to fill the scope, which is mostly after the first.
  for (std::size_t i = 0; stuck + (members.size() - i) >= scope.limit(); ++i) {
    try {
      Wait wait(runtime, "push");
      begin(wait, runtime, scope, [&](OpRef other) { return other.seq == members[i].seq; });
    } catch (const Error&) {
      ++stuck;
      if (stuck == scope.limit()) throw;
    }
  }
}

/// Whether a compute body that was pushed before operation `seq` is running or ready.
bool computes_before(Runtime& runtime, std::uint64_t seq) {
  OrderLock lock(runtime.tracker().lock());
  return runtime.waits().can_progress(lock, [seq](const Operation& op) {
    return op.lane == Lane::compute && op.status.number() < seq;
  });
}

/// An operation that was pushed before the failed one may yet fail too, and a push should throw
/// what `wait` will. So this waits for the earlier operations. But a completion, or a body on
/// another lane, may be waiting for this very push to throw and cancel the scope. Nothing tells
/// that from a slow one, so this gives up when only those are left and none has ended for a while.
void await_earlier(Runtime& runtime, const ScopeState& scope) {
  const std::uint64_t failed = runtime.failures().earliest(scope.failures).second;
  const auto is_earlier = [&](OpRef member) { return member.seq < failed; };
  for (auto before = PTRDIFF_MAX;;) {
    const bool computes = computes_before(runtime, failed);
    const auto left = std::ranges::count_if(members_of(runtime, scope), is_earlier);
    if (left == 0 || (left == before && !computes)) return;
    before = left;
    Wait wait(runtime, "push", Clock::now() + tuning::patience);
    begin(wait, runtime, scope, is_earlier);
    wait.finish();
  }
}

}  // namespace

void require_healthy(Runtime& runtime, ScopeState& scope) {
  if (!scope.failures.any.load()) return;
  // Whoever joins the scope has not seen what a body's push throws, so that is no report.
  if (is_exempt(runtime, scope)) throw runtime.failures().earliest(scope.failures).first->error();
  if (!scope.failures.thrown.load()) await_earlier(runtime, scope);
  report(runtime, scope);
}

void push_in_scope(Runtime& runtime, Request request) {
  ScopeState& scope = *request.scope;
  std::array<Access, 8> few;
  std::vector<Access> many(request.accesses.size() < few.size() ? 0 : request.accesses.size() + 1);
  const std::span list = many.empty() ? std::span(few).first(request.accesses.size() + 1) : many;
  std::ranges::copy(request.accesses, list.begin());
  list.back() = Internals::access(scope.var(), Mode::read);
  request.accesses = list;

  const bool exempt = is_exempt(runtime, scope);
  while (true) {
    if (!request.options.always) require_healthy(runtime, scope);
    if (scope.try_enter(exempt)) break;
    Wait::for_limit(runtime, scope, [&] { refuse_deadlock(runtime, scope); });
  }
  // The limit is an order that holds, but that no access declares.
  if (!runtime.settings().checks && scope.limit() != 0) tsan::acquire(&scope);
  try {
    // Again, since the operation whose end let this push in may have failed.
    if (!request.options.always) require_healthy(runtime, scope);
    runtime.push(request);
  } catch (...) {
    scope.leave();
    throw;
  }
}

bool is_pending(Runtime& runtime, const ScopeState& scope) noexcept {
  const OrderLock lock(runtime.tracker().lock());
  return runtime.tracker().must_wait(lock, scope.after_all());
}

void join(Runtime& runtime, const ScopeState& scope, std::string_view caller) {
  // What a wait covers may push more.
  for (bool more = true; more;) {
    more = is_pending(runtime, scope);
    wait_until(runtime, scope.after_all(), caller, std::nullopt);
  }
}

void join_each(Runtime& runtime, const ScopeState& scope) noexcept try {
  for (const OpRef member : members_of(runtime, scope)) {
    try {
      Wait wait(runtime, "~Scope");
      begin(wait, runtime, scope, [&](OpRef other) { return other.seq == member.seq; });
      wait.finish();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is behind this thread.
    }
  }
} catch (...) {  // NOLINT(bugprone-empty-catch): the caller has printed why it cannot wait.
}

void report(Runtime& runtime, ScopeState& scope) {
  if (!scope.failures.any.load()) return;
  runtime.host().stop_if_exiting();
  const auto [earliest, others] =
      runtime.failures().report(scope.failures, runtime.tracker().next_seq());
  throw earliest->error(others);
}

void report_late_failures(Runtime& runtime, ScopeState& scope) noexcept {
  if (scope.failures.thrown.load())
    runtime.failures().report(scope.failures, runtime.tracker().next_seq());
}

}  // namespace plait::detail
