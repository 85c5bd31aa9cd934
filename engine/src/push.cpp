// How an operation joins the order.

#include <algorithm>
#include <climits>
#include <new>
#include <string>

#include "core.h"
#include "recording.h"
#include "scramble.h"
#include "text.h"

namespace plait::detail {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void refuse(std::string_view caller,
                                                   const PushOptions& options) {
  throw Error(std::string(caller) +
              (options.lane > Lane::blocking
                   ? ": the lane must be compute, copy or blocking"
                   : ": there is no device " + name_of_device(options.device) +
                         "; the indices run from 0 to 63"));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse(std::string_view caller, std::size_t index,
                                                   const Variable* var) {
  std::string text = std::string(caller) + ": ";
  if (var == nullptr) {
    text += "the variable is empty (never made, or moved from)";
  } else {
    text += (var->name.empty() ? "the variable" : "variable " + quote(var->name)) +
            " belongs to another engine";
  }
  throw Error(index == 0 ? text
                         : text + ", at index " + std::to_string(index) + " of the access list");
}

/// Fixed, so that a seed gives one order.
int shuffled_priority(std::uint64_t seed, std::uint64_t seq) noexcept {
  return static_cast<int>(scramble(seed * 0x632be59bd9b4e019 + seq) >> 33U);
}

/// Collects what an operation comes after, each once.
class Follower {
 public:
  Follower(Core& core, Operation& op) noexcept
      : op_(op),
        pool_(core.records.pool()),
        mark_(++core.marks),
        floor_(core.records.floor()),
        event_((op.traits & Operation::traced) != 0 ? op.event : nullptr),
        next_(op.after.begin()),
        end_(next_ + op.after.capacity()) {}
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower() { op_.after.resize(static_cast<std::size_t>(next_ - op_.after.begin())); }

  void follow(Ref earlier) {
    if (event_ != nullptr) [[unlikely]]
      event_->follow(earlier.seq);
    if (earlier.seq < floor_) return;
    Operation& record = *earlier.op;
    if (record.seq != earlier.seq || record.mark == mark_) return;
    record.mark = mark_;
    if (next_ == end_) [[unlikely]]
      grow();
    *next_++ = &record;
  }

 private:
  void grow() {
    const std::size_t size = op_.after.capacity();
    op_.after.resize(size);
    op_.after.reserve(size < 8 ? 8 : 4 * size, pool_);
    next_ = op_.after.end();
    end_ = op_.after.begin() + op_.after.capacity();
  }

  Operation& op_;
  Pool& pool_;
  std::uint64_t mark_;
  std::uint64_t floor_;
  Event* event_;
  Operation** next_;
  Operation** end_;
};

/// Drops the references that no longer matter, and grows the list unless that half empties it.
[[gnu::noinline]] void make_room(Core& core, Variable& var) {
  Ref* end = var.since.begin();
  for (const Ref ref : var.since) {
    *end = ref;
    end += static_cast<int>(core.tracer.covers(ref.seq) || core.records.current(ref));
  }
  var.since.resize(static_cast<std::size_t>(end - var.since.begin()));
  if (var.since.size() > var.since.capacity() / 2) {
    var.since.reserve(std::size_t{var.since.capacity()} * 4, core.records.pool());
  }
}

/// Gives back a record that has not been committed, unless it is dismissed.
class Reservation {
 public:
  explicit Reservation(Operation& op) noexcept : op_(&op) { op.traits = 0; }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    if (op_ == nullptr) return;
    op_->stop = {};
    Tracer::discard(*op_);
    op_->state.store(Operation::vacant, std::memory_order_release);
  }
  void dismiss() noexcept { op_ = nullptr; }

 private:
  Operation* op_;
};

/// Pushes an operation of the engine's own after every pending use of `var`. It names no variable.
Operation& push_upkeep(Core& core, Variable& var, const Request& request, bool traced) {
  Operation& op = core.take_record();
  Reservation reservation(op);
  core.describe(op, request, core.records.pool());
  request.body.type->construct(op.closure.data(), request.body.source);
  if (traced) core.tracer.begin(op);
  for (Follower follower(core, op); const Ref earlier : var.latest()) follower.follow(earlier);
  reservation.dismiss();
  core.commit(op);
  // `wait_all` covers it if it covers all that it comes after.
  op.origin = 0;
  for (const Operation* earlier : op.after) op.origin = std::max(op.origin, earlier->origin);
  var.writer = {&op, op.seq};
  var.since.resize(0);
  core.enqueue(op);
  return op;
}

/// Where readers follow commuters or the reverse, one operation stands between the two groups. Each
/// of the later ones would otherwise list all the earlier ones.
[[gnu::noinline]] void join(Core& core, Variable& var) {
  const PushOptions options{.name = "(join)", .priority = INT_MAX};
  push_upkeep(core, var, {{}, no_body(), options, {}, OpKind::upkeep}, true);
  core.crew->notify();
}

/// Whether it can wait its turn in the ring, unexamined.
inline bool is_ordinary(const Core& core, const Operation& op) noexcept {
  return op.priority == 0 && op.route == Lane::compute &&
         core.settings.schedule == Schedule::parallel;
}

/// Makes room in a full ring.
[[gnu::noinline]] void examine_oldest(Core& core, Queue& queue) noexcept {
  Cursor cursor;
  if (Operation* oldest = queue.take_fresh(cursor)) core.examine(*oldest);
}

/// Under the serial schedule, runs `op` if it is ready, and all else that is.
[[gnu::noinline]] void run_serially(Core& core, Operation& op) noexcept {
  const Pause pause;
  const Crew::Seat seat(*core.crew, Crew::Caller::serial);
  core.examine(op);
  Cursor cursor;
  for (Operation* next = nullptr; next != nullptr || (next = core.take(1, cursor)) != nullptr;) {
    next = core.run(*next);
  }
}

}  // namespace

Body no_body() noexcept {
  static constexpr auto nothing = [] {};
  return {&ErasedBody<decltype(nothing)&, false>::type, &nothing};
}

void Core::check(AccessList accesses, std::string_view caller) const {
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    const Variable* var = Internals::variable(accesses[i]);
    if (var == nullptr || var->core != this) [[unlikely]]
      refuse(caller, i, var);
  }
}

void Core::check(const Request& request, std::string_view caller) {
  check(request.accesses, caller);
  const PushOptions& options = request.options;
  if (!options.device.is_cpu()) [[unlikely]]
    return streams.require(*this, options, request.body.type->async, caller);
  const int device = options.device.index();
  if (device < 0 || device >= Device::max_cpus || options.lane > Lane::blocking) {
    refuse(caller, options);
  }
}

void Core::describe(Operation& op, const Request& request, Pool& pool) {
  const PushOptions& options = request.options;
  const Schedule schedule = settings.schedule;
  const auto device = static_cast<std::uint8_t>(options.device.index());
  bool may_commute = request.kind == OpKind::body;
  op.kind = request.kind;
  op.type = request.body.type;
  op.site = request.site;
  op.recording = request.recording;
  op.priority = options.priority;
  op.lane = options.lane;
  op.route = schedule == Schedule::serial ? Lane::compute : options.lane;
  op.device = device;
  op.queue = schedule == Schedule::parallel ? device : 0;
  op.traits = options.always ? Operation::always : 0;
  if (!options.device.is_cpu()) [[unlikely]] {
    op.traits |= Operation::streamed;
    op.device = code_of(options.device);
    op.queue = 0;
    if (schedule != Schedule::serial) op.route = Lane::copy;  // Any but the workers'.
    may_commute = false;
  }
  if (device != 0) queues.require(op.queue);
  if (options.stop.stop_possible()) {
    op.stop = options.stop;
    op.traits |= Operation::stoppable;
  }
  if (const std::string_view name = options.name.view(); !name.empty()) {
    if (name.size() > op.label.capacity()) op.label.reserve(name.size(), pool);
    op.label.resize(name.copy(op.label.begin(), name.size()));
  }

  if (request.accesses.size() > op.uses.capacity()) op.uses.reserve(request.accesses.size(), pool);
  const std::uint64_t mark = ++marks;
  Use* const uses = op.uses.begin();
  std::uint32_t count = 0;
  for (const Access& access : request.accesses) {
    Variable* const var = Internals::variable(access);
    Mode mode = access.mode();
    if (mode == Mode::commute) [[unlikely]] {
      // A lease, a graph or a stream takes commuting updates in order, which is one allowed order.
      if (may_commute)
        op.traits |= Operation::commutes;
      else
        mode = Mode::write;
    }
    if (var->mark != mark) [[likely]] {
      var->mark = mark;
      var->place = count;
      uses[count++] = {var, mode};
    } else if (uses[var->place].mode() != mode) {
      uses[var->place] = {var, Mode::write};
    }
  }
  op.uses.resize(count);
}

void Core::order_after(Operation& op) {
  for (const Use use : op.uses) {
    Variable& var = use.var();
    if (!use.shared()) continue;
    if (var.commuting != (use.mode() == Mode::commute) && !var.since.empty()) join(*this, var);
    if (var.since.size() == var.since.capacity()) make_room(*this, var);
  }
  tracer.begin(op);
  for (Follower follower(*this, op); const Use use : op.uses) {
    const Variable& var = use.var();
    if (use.shared() || var.since.empty()) {
      follower.follow(var.writer);
    } else {
      for (const Ref earlier : var.since) follower.follow(earlier);
    }
  }
}

void Core::commit(Operation& op) noexcept {
  if (op.kind == OpKind::run) next_seq += op.recording->nodes.size();  // Their numbers come first.
  const Ref ref{&op, next_seq++};
  const bool counts = op.kind != OpKind::upkeep;
  op.seq = op.origin = ref.seq;
  if (Frame::current != nullptr) {
    Frame::pushed = true;
    if (const Operation* parent = Frame::operation_of(*this)) op.origin = origin_of(*parent);
  } else if (counts) {
    outside_pushes.store(outside_pushes.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  }
  for (const Use use : op.uses) {
    Variable& var = use.var();
    if (use.shared()) {
      var.commuting = use.mode() == Mode::commute;
      var.since.append(ref);
    } else {
      var.writer = ref;
      var.since.resize(0);
    }
    if (use.mode() != Mode::read && counts) {
      var.version.store(var.version.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
  }
  pushed.store(pushed.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  open(op, ref.seq);
}

void Core::open(Operation& op, std::uint64_t seq) const noexcept {
  if (settings.schedule != Schedule::parallel) [[unlikely]] {
    op.priority = settings.schedule == Schedule::serial ? 0 : shuffled_priority(settings.seed, seq);
  }
  op.open(seq);
}

void Core::enqueue(Operation& op) noexcept {
  if (!is_ordinary(*this, op)) return examine(op);
  for (Queue& queue = queues[op.queue]; !queue.add_fresh(op);) examine_oldest(*this, queue);
}

// Flattened, since this is the path that every operation takes.
[[gnu::flatten]] void Core::push(const Request& request) {
  check(request, "push");
  const BodyType& type = *request.body.type;
  OrderLock lock(order);
  if (pushed.load(std::memory_order_relaxed) >= admit_at) [[unlikely]]
    admit(lock);
  Operation& op = take_record();
  Reservation reservation(op);
  describe(op, request, records.pool());

  // Moving a closure may run user code, and then the lock is let go.
  if (!type.plain) lock.unlock();
  type.construct(op.closure.data(), request.body.source);
  try {
    if (!type.plain) {
      lock.lock();
      if (forking || closing) [[unlikely]]
        admit(lock);
    }
    order_after(op);
  } catch (...) {
    if (lock) lock.unlock();
    if (type.destroy != nullptr) type.destroy(op.closure.data());
    throw;
  }
  reservation.dismiss();
  commit(op);

  if (is_ordinary(*this, op)) [[likely]] {
    enqueue(op);
    lock.unlock();
  } else {
    lock.unlock();
    if (settings.schedule == Schedule::serial && Frame::current == nullptr)
      return run_serially(*this, op);
    examine(op);
  }
  crew->notify_of_push();
}

Operation& Core::push_lease(const Request& request) {
  std::erase_if(leases, [&](const Holding& holding) { return !records.pending(holding.lease); });
  if (leases.size() == leases.capacity()) leases.reserve(2 * leases.size() + 4);
  Operation& op = take_record();
  Reservation reservation(op);
  describe(op, request, records.pool());
  order_after(op);
  reservation.dismiss();
  commit(op);
  leases.push_back({{&op, op.seq}, thread_number()});
  return op;
}

void Core::withdraw(Operation& lease) noexcept {
  {
    const std::lock_guard lock(order);
    std::erase_if(leases, [&](const Holding& holding) { return holding.lease.op == &lease; });
    lease.kind = OpKind::upkeep;
    lease.uses.resize(0);
  }
  examine(lease);
  crew->notify();
}

void Core::retire(Variable& var) noexcept {
  bool in_use = false;
  {
    const std::lock_guard lock(order);
    in_use = std::ranges::any_of(var.latest(), [&](Ref ref) { return records.pending(ref); });
    if (in_use) {
      var.owners.fetch_add(1, std::memory_order_relaxed);
      const auto release = [target = &var] { disown(*target); };
      const Body body{&ErasedBody<decltype(release)&, false>::type, &release};
      try {
        push_upkeep(*this, var, {{}, body, {.name = "(release)"}, {}, OpKind::upkeep}, false);
      } catch (const std::bad_alloc&) {
        var.next_orphan = std::exchange(orphans, &var);
      }
    }
    var.since.release(records.pool());
  }
  if (in_use) crew->notify_of_push();
  disown(var);  // Last, since it may be all that keeps this engine's state alive.
}

}  // namespace plait::detail
