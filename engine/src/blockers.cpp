#include "blockers.h"

#include <algorithm>
#include <mutex>
#include <sstream>

#include "recording.h"
#include "text.h"
#include "wait.h"

namespace plait::detail {
namespace {

std::uint64_t holder_of(const Core& core, const Operation& lease) noexcept {
  const auto found =
      std::ranges::find(core.leases, lease.seq, [](const Holding& h) { return h.lease.seq; });
  return found == core.leases.end() ? 0 : found->thread;
}

/// Calls `visit` on the pending operations that `op`, numbered `seq`, comes after or waits for.
template <class Visit>
void for_each_awaited(const Core& core, const Operation& op, std::uint64_t seq,
                      const Visit& visit) {
  for (Operation* earlier : op.after) {
    if (earlier->number() < seq) visit(*earlier);
  }
  if (op.lane != Lane::blocking && op.kind != OpKind::lease) return;
  const std::uint64_t holder = op.kind == OpKind::lease ? holder_of(core, op) : 0;
  for (const Wait* wait : core.waits) {
    if (wait->timed() || (wait->body != &op && wait->thread != holder)) continue;
    for (const Ref target : wait->targets) {
      if (target.op->number() == target.seq) visit(*target.op);
    }
  }
}

std::string title(const Operation& op) {
  return op.kind == OpKind::lease ? "a lease (acquired at " + place_of(op.site) + ')'
                                  : title_of(op.name(), op.site);
}

std::string state_of(const Operation& op) {
  const Phase phase = op.phase.load(std::memory_order_relaxed);
  if (op.kind == OpKind::lease) return phase == Phase::open ? "is held" : "is being granted";
  if (phase == Phase::open) return "has returned from its body, but its completion is still open";
  const Device device = device_of(op.device);
  const std::string place = op.lane == Lane::compute ? name_of_device(device)
                            : !device.is_cpu()      ? "the copy stream of " + name_of_device(device)
                            : op.lane == Lane::copy ? "the copy lane"
                                                    : "the blocking lane";
  if (phase == Phase::launched) return "has been launched on " + place + ", and has yet to finish";
  return (phase < Phase::running ? "is ready, and queued for " : "is running on ") + place;
}

/// The chain from a target down to `blockers[index]`, a line each, with a long middle left out.
std::string chain_to(const std::vector<Blocker>& blockers, std::size_t index) {
  constexpr std::size_t shown = 4;
  std::vector<const Operation*> chain;
  for (; index != Blocker::none; index = blockers[index].blocks)
    chain.push_back(blockers[index].op);
  std::string text;
  for (std::size_t i = chain.size(); --i != 0;) {
    if (i < shown || chain.size() - i <= shown) {
      text += "\n  " + title(*chain[i]) + " waits for";
    } else if (i == shown) {
      text +=
          "\n  " + std::to_string(chain.size() - 2 * shown) + " more, the last of which waits for";
    }
  }
  return text + "\n  " + title(*chain.front());
}

}  // namespace

std::vector<Blocker> find_blockers(Core& core, std::span<const Ref> targets) {
  // Under it, a commuting operation that has not started cannot end, so its variables are alive.
  const std::lock_guard turns(core.turns.lock);
  const std::uint64_t mark = ++core.marks;
  std::vector<Blocker> found;
  std::size_t index = Blocker::none;
  const auto visit = [&](Operation& op) {
    const std::uint64_t seq = op.number();
    if (seq >= core.next_seq) return;
    if (index != Blocker::none) found[index].blocked = true;
    if (std::exchange(op.mark, mark) != mark) found.push_back({&op, seq, index});
  };
  for (const Ref target : targets) {
    if (core.records.pending(target)) visit(*target.op);
  }
  for (index = 0; index != found.size(); ++index) {
    const Operation& op = *found[index].op;
    for_each_awaited(core, op, found[index].seq, visit);
    if (op.kind == OpKind::run && op.pending() && op.recording->is_running(op)) {
      for (Operation* node : std::span(op.recording->nodes).first(op.recording->fed)) visit(*node);
    }
    if (op.kind != OpKind::body || op.phase.load(std::memory_order_relaxed) >= Phase::running)
      continue;
    for (const Use use : op.uses) {
      Operation* holder = use.mode() == Mode::commute ? use.var().holder : nullptr;
      if (holder != nullptr && holder != &op) visit(*holder);
    }
  }
  return found;
}

void refuse_deadlock(Core& core, const Wait& wait, std::string_view caller) {
  const auto is_own = [&](const Holding& holding) {
    return !wait.timed() && holding.thread == wait.thread && core.records.pending(holding.lease);
  };
  if (wait.body == nullptr && std::ranges::none_of(core.leases, is_own)) return;
  const std::vector<Blocker> blockers = find_blockers(core, wait.targets);
  for (std::size_t i = 0; i != blockers.size(); ++i) {
    const Operation& op = *blockers[i].op;
    const bool own_lease = op.kind == OpKind::lease &&
                           is_own({{blockers[i].op, blockers[i].seq}, holder_of(core, op)});
    if (!own_lease && &op != wait.body) continue;
    throw Error(std::string(caller) + ": this would never end, since it depends on " +
                (own_lease ? "a lease that this thread holds:" : "the operation that is waiting:") +
                chain_to(blockers, i));
  }
}

bool is_active(const Core& core, const Operation& op) noexcept {
  const Phase phase = op.phase.load(std::memory_order_acquire);
  if (phase == Phase::open || phase == Phase::contending) return false;
  if (op.kind == OpKind::lease && phase == Phase::queued) return false;
  if ((op.notes.load(std::memory_order_relaxed) & Operation::excused) != 0) return false;
  const std::uint64_t seq = op.number();
  bool blocked = false;
  if (seq < core.next_seq)
    for_each_awaited(core, op, seq, [&](const Operation&) { blocked = true; });
  return !blocked;
}

std::string explain(Core& core, std::span<const Ref> targets) {
  constexpr std::size_t shown = 6;
  const std::vector<Blocker> blockers = find_blockers(core, targets);
  if (blockers.empty()) return "is not waiting for anything";
  std::vector<std::size_t> roots;
  for (std::size_t i = 0; i != blockers.size(); ++i) {
    if (!blockers[i].blocked) roots.push_back(i);
  }
  // What is open or running explains more than what is merely queued.
  const auto started = [&](std::size_t i) {
    return blockers[i].op->phase.load() >= Phase::running;
  };
  std::ranges::stable_partition(roots, started);

  std::string text = "is waiting for " + std::to_string(blockers.size()) +
                     (blockers.size() == 1 ? " operation:" : " operations:");
  for (const std::size_t root : std::span(roots).first(std::min(shown, roots.size()))) {
    text += chain_to(blockers, root) + ", which " + state_of(*blockers[root].op) + '.';
  }
  if (roots.size() > shown)
    text += "\n  " + std::to_string(roots.size() - shown) + " more are open, running or queued.";
  return text;
}

void warn_of_long_wait(Core& core, std::string_view caller, std::span<const Ref> targets) {
  std::ostringstream text;
  text << "after "
       << std::chrono::duration<double>(core.settings.watchdog.value_or(Clock::duration())).count()
       << " s, " << caller << ' ';
  {
    const std::lock_guard lock(core.order);
    text << explain(core, targets);
  }
  warn(text.str());
}

}  // namespace plait::detail
