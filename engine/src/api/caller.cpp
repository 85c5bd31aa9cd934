#include "plait/engine/detail/caller.h"

#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {

bool use_if_ready(const Var& var, Mode mode, FunctionRef<void()> use) {
  if (CallFrame::active()) return false;
  Variable& state = *Internals::variable(var);
  Runtime& runtime = *state.runtime;
  const Access access(var, mode);
  if (!state.ownership.ended()) runtime.prepare_push({access}, "use");
  const OrderLock lock(runtime.tracker().lock());
  if (!runtime.is_ready(lock, access)) return false;
  if (mode != Mode::read) add_unshared(state.version);
  use();
  return true;
}

// Another thread needs a handle to change any of this, and released its changes in dropping that.
bool is_as_new(const Var& var) noexcept PLAIT_UNCHECKED {
  const Variable& state = *Internals::variable(var);
  if (state.handles.load(std::memory_order_acquire) != 1 || parts_of(state) != nullptr ||
      state.maker != 0 || state.constant_from.load() != 0) {
    return false;
  }
  if (state.mark == 0) return true;  // No operation has named it.
  Runtime& runtime = *state.runtime;
  const OrderLock lock(runtime.tracker().lock());
  return !runtime.recorder().on() && runtime.is_ready(lock, writes(var));
}

std::uint64_t trace_clock() noexcept { return cycle_count(); }

// A lease on nothing, which is granted at once, gives the entry its number.
void trace_call(Engine& engine, std::uint64_t started, FunctionRef<std::string()> name) {
  Runtime& runtime = Internals::runtime(engine);
  OrderLock lock(runtime.tracker().lock());
  if (!runtime.recorder().on()) return;
  lock.unlock();
  const std::string text = name();
  lock.lock();
  if (!runtime.accepts_pushes(lock)) return;
  Operation& op = runtime.push_own(lock, {{}, no_body(), {.name = text}, {}, OpKind::lease});
  trace_start(op);
  if (op.has(Operation::traced)) {
    op.trace_entry->pushed = started;
    op.trace_entry->started = started;
    op.trace_entry->kind = OpKind::body;
  }
  lock.unlock();
  op.phase = Phase::open;
  Internals::token<Lease>(runtime.shared_from_this(), op).release();
}

}  // namespace plait::detail
