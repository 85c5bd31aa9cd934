// How an operation is pushed.

#include <algorithm>
#include <climits>
#include <new>
#include <optional>
#include <string>

#include "base/gil.h"
#include "base/text.h"
#include "base/tuning.h"
#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void refuse(std::string_view caller,
                                                   const PushOptions& options) {
  throw Error(std::string(caller) +
              (options.lane > Lane::main_thread
                   ? ": the lane must be compute, copy, blocking or main_thread"
                   : ": there is no device " + name_of_device(options.device) +
                         "; the indices run from 0 to 63"));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse(std::string_view caller, std::size_t index,
                                                   const Access& access) {
  const Variable* const var = Internals::variable(access);
  std::string text = std::string(caller) + ": ";
  if (var == nullptr) {
    text += "the variable is empty (never made, or moved from)";
  } else if (access.mode() > Mode::commute) {
    text += "the mode is " + std::to_string(static_cast<int>(access.mode())) +
            ", but must be read, write, overwrite or commute";
  } else {
    text += (var->name.empty() ? "the variable" : "variable " + quote(var->name)) +
            " belongs to another engine";
  }
  throw Error(index == 0 ? text
                         : text + ", at index " + std::to_string(index) + " of the access list");
}

}  // namespace

// Flattened, since this is the path that every operation takes.
PLAIT_FLATTEN void Runtime::push(const Request& request) {
  if (tsan::must_tell() && push_boxed(request)) return;
  prepare_push(request, "push");
  const BodyType& type = *request.body.type;
  const int priority = request.options.priority;

  OrderLock lock(tracker_.lock());
  backpressure_.admit(lock, priority);
  require_open(lock);
  DependencyTracker::Draft draft = tracker_.draft(lock);
  describe(lock, *draft, request);
  if (type.plain) {
    type.construct(draft->closure.data(), request.body.source);
  } else {
    const Unlocked unlocked(lock);  // Moving a closure may run user code.
    type.construct(draft->closure.data(), request.body.source);
  }
  try {
    if (!type.plain) require_open(lock);
    order(lock, *draft, request);
  } catch (...) {
    const Unlocked unlocked(lock);
    if (type.destroy != nullptr) type.destroy(draft->closure.data());
    throw;
  }
  Operation& op = commit(lock, draft, request);

  const bool urgent = priority > 0 && request.kind == OpKind::body;
  if (urgent) [[unlikely]] {
    std::size_t budget = tuning::most_expedited;
    expedite_predecessors(lock, op, priority, budget);
  }
  Executor& executor = dispatcher_.executor_of(op);
  const bool flush = dispatcher_.append(lock, op);
  lock.unlock();
  if (flush) executor.flush(!CallFrame::active());
  if (urgent) dispatcher_.compute().flush(false);
}

/// Pushes the request with its closure on the heap, for ThreadSanitizer. Returns false, having done
/// nothing, if the closure needs no box.
[[gnu::noinline]] bool Runtime::push_boxed(const Request& request) {
  if (request.kind != OpKind::body || tsan::is_boxed(request.body)) return false;
  Request boxed = request;
  boxed.body = tsan::boxed(request.body);
  push(boxed);
  return true;
}

void Runtime::check(const Access& access, std::size_t index, std::string_view caller) const {
  const Variable* var = Internals::variable(access);
  if (var == nullptr || var->runtime != this || access.mode() > Mode::commute) [[unlikely]]
    refuse(caller, index, access);
}

void Runtime::check(AccessList accesses, std::string_view caller) const {
  for (std::size_t i = 0; i < accesses.size(); ++i) check(accesses[i], i, caller);
}

void Runtime::prepare_push(AccessList accesses, std::string_view caller) const {
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    check(accesses[i], i, caller);
    Variable& var = *Internals::variable(accesses[i]);  // Nobody owns one that has parts.
    if (!var.ownership.ended()) [[unlikely]]
      revoke(var, accesses[i].mode());
  }
}

[[gnu::noinline]] void Runtime::revoke(Variable& var, Mode mode) const noexcept {
  // A use that was in progress at a `fork` never ends in the child.
  if (var.ownership.revoke(mode != Mode::read) || var.maker < forked_at_) return;
  const ScopedGilRelease gil;
  parking_spot(&var.ownership).wait_until([&] { return var.ownership.revoke(mode != Mode::read); });
}

void Runtime::prepare_push(const Request& request, std::string_view caller) const {
  prepare_push(request.accesses, caller);
  const PushOptions& options = request.options;
  if (!options.device.is_cpu()) [[unlikely]]
    return Streams::check(options, request.body.type->async, caller);
  const int device = options.device.index();
  if (device < 0 || device >= Device::max_cpus || options.lane > Lane::main_thread)
    refuse(caller, options);
}

/// Refuses a push once the engine is ending, and holds one from outside back during a `fork`.
void Runtime::require_open(OrderLock& lock) {
  while (!accepts_pushes(lock)) [[unlikely]] {
    if (ended() || (stage_ != Stage::open && CallFrame::parent_in(this) == nullptr)) {
      const Unlocked unlocked(lock);
      host_.stop_if_exiting();
      throw Error("push: the engine has ended");
    }
    if (CallFrame::active() || forking_thread_ == thread_number()) return;
    const EventCount::Key key = released_.prepare_wait();
    const Unlocked unlocked(lock);
    const ScopedGilRelease gil;
    released_.wait(key);
  }
}

void Runtime::describe(const OrderLock& lock, Operation& op, const Request& request,
                       SpillPool* pool) {
  tracker_.describe(lock, op, request, pool);
  dispatcher_.route(lock, op, request);
  if (!request.options.device.is_cpu()) [[unlikely]]
    streams_.adopt(op);
}

/// Lists the predecessors of `op`, which must then be committed before the lock is let go.
void Runtime::order(OrderLock& lock, Operation& op, const Request& request) {
  if (!request.deferred) deferrals_.close_before(lock, request.accesses);
  // Where readers follow commuters or the reverse, one operation stands between the two groups.
  // Each of the later ones would otherwise list all the earlier ones.
  while (!tracker_.list_predecessors(lock, op, request)) {
    const PushOptions options{.name = "(join)", .priority = INT_MAX};
    for (const Use use : op.uses) {
      const std::optional<Mode> mode = tracker_.join_for(lock, use);
      if (!mode) continue;
      const bool flush = push_internal(lock, DependencyTracker::ordered_by(use.var()),
                                       {{}, no_body(), options, {}, OpKind::internal}, *mode);
      if (flush) dispatcher_.compute().flush(false);
    }
  }
  recorder_.on_push(op);
}

[[gnu::noinline]] void Runtime::expedite_predecessors(const OrderLock& lock, const Operation& op,
                                                      int priority, std::size_t& budget) noexcept {
  for (Operation* earlier : op.predecessors) {
    if (budget == 0) return;
    if (earlier->status.number() >= op.seq) continue;
    if (!dispatcher_.expedite(lock, *earlier, priority)) continue;
    --budget;
    expedite_predecessors(lock, *earlier, priority, budget);
  }
}

/// Pushes an internal operation in place of a use of `var`. Returns whether the compute executor
/// must be flushed.
[[gnu::noinline]] bool Runtime::push_internal(const OrderLock& lock, Variable& var,
                                              const Request& request, Mode mode) {
  DependencyTracker::Draft draft = tracker_.draft(lock);
  describe(lock, *draft, request);
  request.body.type->construct(draft->closure.data(), request.body.source);
  tracker_.list_uses_of(lock, *draft, var, mode);
  const Use replaced(&var, mode);
  if (var.handles.load(std::memory_order_relaxed) != 0) recorder_.on_push(*draft, &replaced);
  Operation& op = tracker_.commit_in_place_of(lock, draft, var, mode);
  Recorder::on_commit(op);
  return dispatcher_.append(lock, op);
}

Operation& Runtime::push_own(OrderLock& lock, const Request& request) {
  DependencyTracker::Draft draft = tracker_.draft(lock);
  describe(lock, *draft, request);
  if (request.kind != OpKind::body) draft->holder = thread_number();
  order(lock, *draft, request);
  request.body.type->construct(draft->closure.data(), request.body.source);
  return commit(lock, draft, request);
}

Operation& Runtime::commit(const OrderLock& lock, DependencyTracker::Draft& draft,
                           const Request& request) noexcept {
  // Whoever closes deferred work has not pushed it.
  const Operation* const parent = request.deferred ? nullptr : CallFrame::parent_in(this);
  Operation& op = tracker_.commit(lock, draft, parent);
  Recorder::on_commit(op);
  if (request.built_in != BuiltIn::no) [[unlikely]]
    deferrals_.note_obstacle(lock, op);
  return op;
}

Parts* Runtime::divide(Variable& var, std::unique_ptr<Partition> partition) {
  prepare_push({Internals::access(var, Mode::write)}, "tiles");
  OrderLock lock(tracker_.lock());
  require_open(lock);
  deferrals_.close_before(lock, {Internals::access(var, Mode::write)});
  Parts* const current = parts_of(var);
  Parts* parts = var.divisions;
  while (parts != nullptr && !parts->partition->same_as(*partition)) parts = parts->next;
  if (current != nullptr && parts != current && current->holders != 0) return nullptr;
  if (parts == nullptr) {
    parts = new Parts(var, std::move(partition));
    parts->next = std::exchange(var.divisions, parts);
  }
  bool flush = false;
  if (parts != current) {
    const Settle settle{&failures_, parts};
    const Body body = body_of(settle);
    flush = push_internal(
        lock, var, {{}, body, {.name = "(tiles)", .priority = INT_MAX}, {}, OpKind::internal});
    var.parts.store(parts, std::memory_order_release);
  }
  parts->holders.fetch_add(1);
  lock.unlock();
  if (flush) dispatcher_.compute().flush(!CallFrame::active());
  return parts;
}

void Runtime::withdraw(Operation& lease) noexcept {
  const OrderLock lock(tracker_.lock());
  lease.kind = OpKind::internal;
  lease.uses.resize(0);
  if (dispatcher_.append(lock, lease)) dispatcher_.compute().flush(false);
}

void Runtime::clear_failures(AccessList accesses, std::source_location site) {
  check(accesses, "clear_failure");
  push({accesses,
        no_body(),
        {.name = "clear_failure", .priority = INT_MAX},
        site,
        OpKind::internal});
}

void Runtime::retire(Variable& var) noexcept {
  bool hides_races = false;
  bool flush = false;
  {
    const OrderLock lock(tracker_.lock());
    // To release it on this thread would put that after its users, and so hide their races.
    hides_races = settings_.checks && accepts_pushes(lock) && tsan::used_since_last_wait(var);
    if (hides_races || tracker_.must_wait(lock, Internals::access(var, Mode::write))) {
      var.owners.fetch_add(1, std::memory_order_relaxed);
      const auto release = [target = &var] { release_owner(*target); };
      const Body body = body_of(release);
      try {
        flush = push_internal(lock, var, {{}, body, {.name = "(release)"}, {}, OpKind::internal});
      } catch (const std::bad_alloc&) {
        var.next = std::exchange(unreleased_, &var);
      }
    }
    tracker_.forget(lock, var);
  }
  if (hides_races) [[unlikely]] {
    const std::shared_ptr<Runtime> kept = shared_from_this();
    release_owner(var);
    return dispatcher_.compute().flush(false);
  }
  if (flush) dispatcher_.compute().flush(false);
  release_owner(var);  // Last, since it may be all that keeps this runtime alive.
}

}  // namespace plait::detail
