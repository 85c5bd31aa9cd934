#include "runtime/reductions.h"

#include <algorithm>

#include "deps/compiled_graph.h"
#include "runtime/runtime.h"

namespace plait::detail {

JobList Reductions::drive(Operation& op, RunContext& context) noexcept {
  if (op.has(Operation::unreduced)) {
    trace_start(op);
    if (must_skip(op)) {
      op.notes.fetch_or(Operation::skipped);
    } else {
      attempt(op, context);
    }
    trace_return(op);
    if (tsan::must_tell()) tsan::hand_on(op);
    op.notes.fetch_xor(Operation::unreduced);
    if (op.early != op.predecessors.size()) {
      op.unchecked = op.predecessors.size();
      op.phase.store(Phase::queued, std::memory_order_relaxed);
      if (runtime_.tracker().link(op) != nullptr) return {};
      op.phase.store(Phase::running, std::memory_order_relaxed);
    }
  }
  return runtime_.dispatcher().complete(op, combine(op), context);
}

/// Whether the body must not run. It does not look at variables whose turn has yet to come.
bool Reductions::must_skip(const Operation& op) const noexcept {
  const auto failed = [](Use use) {
    return !use.has(late) && use.mode() != Mode::overwrite && use.var().failure != nullptr;
  };
  return is_stopped(op) || runtime_.dispatcher().abandoning() ||
         (runtime_.failures().any() && !op.has(Operation::always) &&
          std::ranges::any_of(op.uses, failed));
}

void Reductions::attempt(Operation& op, RunContext& context) noexcept {
  try {
    runtime_.dispatcher().call_body(op, context);
  } catch (...) {
    op.thrown = std::current_exception();
  }
}

FailurePtr Reductions::combine(Operation& op) noexcept {
  if (tsan::must_tell()) tsan::acquire_turn(op);
  FailurePtr failure;
  if (op.has(Operation::skipped) || runtime_.dispatcher().abandoning()) {
    failure = runtime_.dispatcher().find_reason_to_skip(op);
  } else if (runtime_.failures().any() && !op.has(Operation::always)) {
    failure = FailureLog::of_inputs(op);
  }
  RunContext untimed = Dispatcher::outside();
  if (!failure && !op.thrown) {
    const TracedSlice slice(runtime_.recorder(), op, SliceKind::combine);
    attempt(op, untimed);
  }
  if (!op.thrown) return failure;
  const FailurePtr own = runtime_.failures().add(op, std::exchange(op.thrown, nullptr));
  return failure ? failure : own;
}

}  // namespace plait::detail
