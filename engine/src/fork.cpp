#include "fork.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "core.h"
#include "recording.h"

namespace plait::detail {
namespace {

/// The threads of these are gone, so they can be neither stopped nor destroyed. Keeping them in
/// reach tells a leak checker so.
void keep_for_good(const void* team) {
  static auto* const kept = new std::vector<const void*>;
  kept->push_back(team);
}

/// Whether the forking thread is inside `op`, or holds it as a lease.
bool is_own(const Core& core, const Operation& op) noexcept {
  for (const Frame* frame = Frame::current; frame != nullptr; frame = frame->outer) {
    if (frame->op == &op) return true;
  }
  return std::ranges::any_of(core.leases, [&](const Holding& holding) {
    return holding.lease.op == &op && holding.lease.seq == op.seq &&
           holding.thread == thread_number();
  });
}

/// Its closure is left as it is: another thread may have been in the middle of it.
void lose(Core& core, Operation& op, const std::exception_ptr& cause) noexcept {
  const FailurePtr failure = core.failures.add(op, cause);
  if (op.kind == OpKind::upkeep || op.kind == OpKind::lease) failure->reported_at = 1;
  core.failures.settle(op, failure);
  // A completion or lease that fires later must find its record unused.
  const bool may_fire = op.phase >= Phase::running && (op.type->async || op.kind == OpKind::lease);
  op.phase = Phase::fired;
  op.stop = {};
  op.notes = 0;
  op.kept = nullptr;
  if ((op.traits & Operation::streamed) != 0) std::construct_at(&op.thrown);
  op.state = may_fire ? Operation::reserved : Operation::vacant;
}

/// Makes an operation that goes on in the child the latest at its variables again.
void put_back(const Core& core, Operation& op) noexcept {
  for (Use& use : op.uses) {
    Variable& var = use.var();
    const auto is_over = [&](Ref ref) { return ref.op == &op || !core.records.pending(ref); };
    var.since.resize(var.since.size() - std::ranges::remove_if(var.since, is_over).size());
    if (!use.shared()) {
      var.writer = {&op, op.seq};
      use = {&var, Mode::write};  // It must not heal what a lost, later write has failed.
    } else if (var.since.size() < var.since.capacity()) {
      var.commuting = use.mode() == Mode::commute;
      var.since.append({&op, op.seq});
      if (var.commuting) var.holder = &op;
    }
  }
}

}  // namespace

void hold_pushes(Core& core, bool hold) noexcept {
  const std::lock_guard lock(core.order);
  core.forking = hold;
  core.admit_at = 0;
}

void drain_for_fork(Core& core) noexcept {
  const std::uint64_t barrier = core.barrier();
  // Bodies may go on pushing for ever, so what they push from now on is given a second.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  core.drain([&](const Operation& op) {
    return op.lane == Lane::compute && (op.number() < barrier || Clock::now() < deadline);
  });
}

void restart_in_child(Core& core) noexcept {
  core.ending.unlock();
  if (core.ended) return;
  core.queues.any(all_devices, 0, [&](unsigned device) {
    core.queues[device].reset();
    return false;
  });
  core.loops.reset();
  core.turns.lock.unlock();
  core.waits.clear();
  core.tracer.forget();
  core.forking = false;

  core.crew->disown();
  keep_for_good(core.crew.release());
  for (std::unique_ptr<SideLane>& lane : core.side_lanes) {
    lane->disown();
    keep_for_good(lane.release());
  }
  core.hire();
  core.streams.restart(core, [](StreamLane* lane) { keep_for_good(lane); });

  const std::exception_ptr cause = make_error("it was pending when the process forked");
  core.records.for_each_pending([&](Operation& op) {
    for (const Use use : op.uses) {
      use.var().holder = nullptr;
      use.var().contenders = {};
    }
    const auto detach = [](Operation& record) {
      record.parked = record.parked_urgent = nullptr;
      record.state &= Operation::vacant;
      record.traits &= static_cast<std::uint8_t>(~Operation::traced);
    };
    detach(op);
    if (op.kind == OpKind::run) {
      for (Operation* node : op.recording->nodes) detach(*node);
    }
    if (!is_own(core, op)) lose(core, op, cause);
  });
  std::uint64_t own = 0;
  core.records.for_each_pending([&](Operation& op) {
    put_back(core, op);
    ++own;
  });
  // A thread may have vanished between ending an operation and counting it.
  core.pushed = core.queues.finished() + own;
}

}  // namespace plait::detail
