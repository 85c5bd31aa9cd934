// How an operation is taken, run and ended.

#include <utility>

#include "core.h"

namespace plait::detail {
namespace {

/// If it returns false, `op` is waiting for another, and is no longer the caller's.
inline bool becomes_ready(Core& core, Operation& op) noexcept {
  return op.ready_or_park() && ((op.traits & Operation::commutes) == 0 || core.turns.take(op));
}

Operation* take_from(Core& core, Queue& queue, Cursor& cursor, bool look) noexcept {
  for (; cursor.patience > 0; --cursor.patience) {
    if (Operation* op = queue.ready_first() ? queue.take_ready() : nullptr) return op;
    Operation* const op = queue.take_fresh(cursor, look);
    if (op == nullptr) return look ? queue.take_ready() : nullptr;
    if (becomes_ready(core, *op)) return op;
  }
  return nullptr;
}

void add_ready(Core& core, Operation& op) noexcept {
  if (op.route == Lane::compute) {
    Heap alone;
    alone.push(op);
    core.queues[op.queue].add_ready(alone);
  } else if ((op.traits & Operation::streamed) != 0) {
    core.streams.of(op).launcher.add_ready(op);
  } else {
    core.side_lanes[op.route == Lane::copy ? 0 : 1]->add_ready(op);
  }
}

/// Adds those of `parked` that are now ready to the list `ready`, and returns it.
Operation* examine_all(Core& core, Operation* parked, Operation* ready) noexcept {
  while (parked != nullptr) {
    Operation& op = *std::exchange(parked, parked->next);
    if (becomes_ready(core, op)) op.next = std::exchange(ready, &op);
  }
  return ready;
}

/// Those for one device appear at once, so that a worker takes the right one first.
void add_all_ready(Core& core, Operation* ready) noexcept {
  if (ready == nullptr) return;
  const unsigned queue = ready->queue;
  Heap together;
  while (ready != nullptr) {
    Operation& op = *std::exchange(ready, ready->next);
    if (op.route == Lane::compute && op.queue == queue) {
      together.push(op);
    } else {
      add_ready(core, op);
    }
  }
  if (together.top() != nullptr) core.queues[queue].add_ready(together);
  core.crew->notify();
}

/// Queues what an operation's end has made ready, besides `ready`. If that is a single operation,
/// and nothing in `queue` should run before it, returns it instead.
[[gnu::noinline]] Operation* wake(Core& core, unsigned queue, const Operation::Closed& closed,
                                  Operation* ready) noexcept {
  ready = examine_all(core, closed.parked_urgent, ready);
  if (closed.parked_urgent != nullptr && closed.parked != nullptr) {
    add_all_ready(core, std::exchange(ready, nullptr));  // The other list may be long.
  }
  ready = examine_all(core, closed.parked, ready);
  if (ready != nullptr && ready->next == nullptr && ready->route == Lane::compute &&
      ready->queue == queue && ready->priority >= 0 && !core.queues[queue].ready_first()) {
    return ready;
  }
  add_all_ready(core, ready);
  return nullptr;
}

}  // namespace

[[gnu::flatten]] Operation* Core::take(DeviceSet devices, Cursor& cursor, bool look) noexcept {
  Operation* op = nullptr;
  queues.any(devices, cursor.device, [&](unsigned device) {
    op = take_from(*this, queues[device], cursor, look);
    if (op != nullptr) cursor.device = device;
    return op != nullptr;
  });
  return op;
}

bool Core::find_work(unsigned first, unsigned& device) const noexcept {
  return loops.any() || queues.any(all_devices, first, [&](unsigned candidate) {
    if (!queues[candidate].has_work()) return false;
    device = candidate;
    return true;
  });
}

void Core::examine(Operation& op) noexcept {
  if (becomes_ready(*this, op)) add_ready(*this, op);
}

void Core::hand_over(Operation* op) noexcept {
  if (op == nullptr) return;
  add_ready(*this, *op);
  crew->notify();
}

[[gnu::noinline]] FailurePtr Core::reason_to_skip(const Operation& op) noexcept {
  const bool giving_up = abandoning.load(std::memory_order_relaxed);
  if (failures.any() && ((op.traits & Operation::always) == 0 || giving_up)) {
    if (const FailurePtr input = Failures::of_inputs(op)) return failures.pass_on(op, input);
  }
  if (op.stop.stop_requested()) return failures.add(op, failures.cancelled);
  if (giving_up && (op.kind != OpKind::upkeep || !op.uses.empty())) {
    return failures.add(
        op, make_error("the engine ended while it awaited an open completion or a lease"));
  }
  return nullptr;
}

[[gnu::flatten]] Operation* Core::run(Operation& op) noexcept {
  op.phase.store(Phase::running, std::memory_order_relaxed);
  if (op.kind == OpKind::run) [[unlikely]]
    return feed(op);
  Frame frame(*this, &op);
  FailurePtr failure;
  if (op.traits != 0 || failures.any() || abandoning.load(std::memory_order_relaxed)) [[unlikely]] {
    if ((op.traits & Operation::streamed) != 0) return streams.of(op).launch(op);
    if ((op.traits & Operation::traced) != 0) op.event->start();
    failure = reason_to_skip(op);
  }
  if (!failure) [[likely]] {
    frame.may_wait = op.lane == Lane::blocking;
    try {
      Context context = Internals::context(*this, op);
      op.type->invoke(op.closure.data(), context);
    } catch (...) {
      op.thrown = std::current_exception();
      if (!op.type->async) failure = failures.add(op, std::exchange(op.thrown, nullptr));
    }
    frame.may_wait = false;
    if (op.type->async) {
      if ((op.traits & Operation::traced) != 0) op.event->returned = Clock::now();
      Phase running = Phase::running;
      return op.phase.compare_exchange_strong(running, Phase::open) ? nullptr : conclude_async(op);
    }
  }
  return conclude(op, std::move(failure));
}

[[gnu::noinline]] Operation* Core::conclude_async(Operation& op) noexcept {
  FailurePtr failure;
  if (op.thrown || op.cause) failure = failures.add(op, op.thrown ? op.thrown : op.cause);
  op.thrown = op.cause = nullptr;
  return conclude(op, std::move(failure));
}

void destroy_belongings(Operation& op) noexcept {
  if (op.kind != OpKind::node && op.type->destroy != nullptr) op.type->destroy(op.closure.data());
  if (op.notes.load(std::memory_order_relaxed) == 0) [[likely]]
    return;
  op.notes.fetch_and(Operation::excused, std::memory_order_relaxed);
  for (Kept* kept = op.kept.exchange(nullptr); kept != nullptr;)
    delete std::exchange(kept, kept->next);
}

Operation* Core::conclude(Operation& op, FailurePtr failure) noexcept {
  destroy_belongings(op);
  if (failure || failures.any()) [[unlikely]] {
    if ((op.traits & Operation::traced) != 0) op.event->failed = failure != nullptr;
    failures.settle(op, failure);
    failure = nullptr;
  }
  return finish(op);
}

Operation* Core::finish(Operation& op, std::uint64_t as) noexcept {
  Operation* ready = nullptr;
  if (op.traits != 0) [[unlikely]] {
    if ((op.traits & Operation::traced) != 0) Tracer::end(op);
    if ((op.traits & Operation::commutes) != 0) ready = turns.give_up(op);
    if (op.kind != OpKind::node) op.stop = {};
  }
  const unsigned queue = op.queue;
  const bool counted = op.kind != OpKind::node;
  const Operation::Closed closed = op.close(as);
  Operation* next = nullptr;
  if ((closed.state & Operation::has_parked) != 0 || ready != nullptr)
    next = wake(*this, queue, closed, ready);
  if (counted) queues[queue].count_finished();
  if ((closed.state & Operation::watched) != 0)
    signal_for(closed.state >> Operation::flag_bits).notify();
  if (wake_pushers_in.load(std::memory_order_relaxed) > 0 && wake_pushers_in.fetch_sub(1) == 1) {
    room.notify();
  }
  return next;
}

}  // namespace plait::detail
