#include "plait/engine/detail/built_in.h"

#include <vector>

#include "runtime/wait.h"

namespace plait::detail {

void push_built_in(Engine& engine, AccessList accesses, Body body, const BuiltInOptions& options) {
  Internals::runtime(engine).push({.accesses = accesses,
                                   .body = body,
                                   .options = {.name = options.name},
                                   .site = options.site,
                                   .built_in = built_in_for(options.work)});
}

PLAIT_FLATTEN bool run_if_ready(Engine& engine, AccessList accesses,
                                FunctionRef<void(Context&)> body, const BuiltInOptions& options,
                                bool catches_up) {
  Runtime& runtime = Internals::runtime(engine);
  if (!may_run_built_in(runtime.settings())) return false;
  runtime.prepare_push(accesses, "push");
  if (catches_up) [[unlikely]]
    Wait::catch_up(runtime, accesses);
  DependencyTracker& tracker = runtime.tracker();
  OrderLock lock(tracker.lock());
  if (!runtime.accepts_pushes(lock)) return false;
  for (const Access& access : accesses) {
    if (runtime.must_wait(lock, access) || tracker.follows_commuters(lock, access)) return false;
  }
  Operation& op = runtime.push_own(lock, {.accesses = accesses,
                                          .body = body_of(body),
                                          .options = {.name = options.name},
                                          .site = options.site,
                                          .built_in = BuiltIn::brief});
  tracker.skip_link(lock, op);
  lock.unlock();
  RunContext context = Dispatcher::outside();
  (void)runtime.dispatcher().run(op, context);
  return true;
}

PLAIT_FLATTEN bool run_under_lock(AccessList accesses, FunctionRef<void()> work) {
  Variable& written = *Internals::variable(accesses[0]);
  Runtime& runtime = *written.runtime;
  if (!may_run_built_in(runtime.settings())) return false;
  const OrderLock lock(runtime.tracker().lock());
  if (runtime.recorder().on()) return false;
  for (const Access& access : accesses) {
    const Variable& var = *Internals::variable(access);
    if (var.runtime != &runtime || !var.ownership.ended() || !runtime.is_ready(lock, access))
      return false;
  }
  add_unshared(written.version);
  work();
  return true;
}

bool defer(Engine& engine, AccessList accesses, AddDeferred add) {
  return Internals::runtime(engine).deferrals().defer(accesses, add);
}

bool is_dropped(const Access& access) noexcept {
  return whole_of(access).handles.load(std::memory_order_acquire) == 1;
}

void close_deferred(Engine& engine) {
  Runtime& runtime = Internals::runtime(engine);
  OrderLock lock(runtime.tracker().lock());
  runtime.deferrals().close_all(lock);
}

void stop_idle_timer(Engine& engine) noexcept { Internals::runtime(engine).deferrals().stop(); }

bool run_step(Context& context, AccessList accesses, FunctionRef<void()> step,
              std::string_view name) {
  Operation& op = Internals::operation(context);
  FailureLog& failures = Internals::runtime(context).failures();
  std::vector<Use> uses;
  const auto list_uses = [&] {
    for (const Access& access : accesses)
      for_each_settled(access, [&](Variable& var, Mode mode) { uses.emplace_back(&var, mode); });
  };
  if (failures.any()) list_uses();
  FailurePtr failure = FailureLog::of_inputs(uses);
  try {
    if (!failure) step();
  } catch (...) {
    if (uses.empty()) list_uses();
    failure = failures.add(op.seq, name, {}, std::current_exception());
  }
  destroy_kept(op);  // A step's scratch ends with it.
  failures.propagate(uses, failure);
  return !failure;
}

}  // namespace plait::detail
