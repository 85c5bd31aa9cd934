// An engine's start and end.

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "blockers.h"
#include "core.h"
#include "process.h"
#include "recording.h"
#include "text.h"

namespace plait::detail {
namespace {

constinit std::atomic<std::uint64_t> engine_count = 0;

/// Whether an operation that is `wanted` can get on. Needs the order lock.
bool can_progress(const Core& core, FunctionRef<bool(const Operation&)> wanted) {
  // If one ends during the look, it may have freed another that was passed over.
  const auto look = [&](bool& active) {
    std::size_t count = 0;
    const auto visit = [&](const Operation& op) {
      ++count;
      active = active || (wanted(op) && is_active(core, op));
    };
    core.records.for_each_pending([&](const Operation& op) {
      visit(op);
      if (active || op.kind != OpKind::run || !op.recording->is_running(op)) return;
      for (const Operation* node : std::span(op.recording->nodes).first(op.recording->fed)) {
        if (node->pending()) visit(*node);
      }
    });
    return count;
  };
  bool active = false;
  const std::size_t count = look(active);
  return active || look(active) != count || active;
}

/// Lets the dependants of one open completion or lease go on, to fail. Its closure and variables
/// last until it fires, since whoever holds it may be using their memory.
void abandon(Core& core, Operation& op) noexcept {
  for (const Use use : op.uses) use.var().owners.fetch_add(1, std::memory_order_relaxed);
  if (op.kind != OpKind::lease) {
    const auto cause =
        op.thrown ? op.thrown : make_error("the engine ended before its completion fired");
    core.failures.settle(op, core.failures.add(op, cause));
  }
  core.hand_over(core.finish(op, Operation::reserved));
  if (op.phase.exchange(Phase::abandoned) == Phase::fired) clear_away(core, op);
}

/// Returns false if there was none.
bool abandon_open_operations(Core& core) noexcept {
  Operation* open = nullptr;
  {
    const std::lock_guard lock(core.order);
    core.records.for_each_pending([&](Operation& op) {
      Phase phase = Phase::open;
      if (op.phase.compare_exchange_strong(phase, Phase::abandoning))
        op.next = std::exchange(open, &op);
    });
  }
  if (open == nullptr) return false;
  core.abandoning = true;
  while (open != nullptr) abandon(core, *std::exchange(open, open->next));
  return true;
}

void print_unreported(Core& core) {
  constexpr std::size_t shown = 8;
  const auto [earliest, count] = core.failures.take_unreported(core.barrier());
  const std::size_t listed = std::min(shown, earliest.size());
  for (std::size_t i = 0; i != listed; ++i) {
    const OpError error = earliest[i]->error(i + 1 == listed ? count - listed : 0);
    warn(std::string("no wait reported that ") + error.what());
  }
}

}  // namespace

Core::Core(const EngineOptions& options) : settings(options), id(++engine_count), tracer(settings) {
  hire();
}

Core::~Core() { forget_engine(*this); }

void Core::hire() {
  crew = std::make_unique<Crew>(*this);
  side_lanes = {std::make_unique<SideLane>(*this, "plait-copy", 2),
                std::make_unique<SideLane>(*this, "plait-blocking", settings.blocking_threads)};
}

void Core::drain(FunctionRef<bool(const Operation&)> wanted) noexcept {
  if (pending() == 0) return;
  const Pause pause;
  const Crew::Rest rest(*crew);
  constexpr Clock::time_point never = Clock::time_point::max();
  Clock::time_point bark_at = settings.watchdog ? Clock::now() + *settings.watchdog : never;
  for (Backoff backoff; pending() != 0; backoff()) {
    crew->retry_threads();
    OrderLock lock(order);
    const Clock::time_point start = Clock::now();
    if (!can_progress(*this, wanted)) return;
    std::vector<Ref> targets;
    if (start >= bark_at) {
      targets = records.all_pending();
      bark_at = never;
    }
    lock.unlock();
    std::this_thread::sleep_for((Clock::now() - start) * 8);  // Leaves the lock mostly free.
    if (!targets.empty()) warn_of_long_wait(*this, "the engine's end or a fork", targets);
  }
}

void Core::drain_earlier() noexcept {
  drain([limit = barrier()](const Operation& op) { return origin_of(op) < limit; });
}

void Core::end() noexcept {
  const Pause pause;
  const std::lock_guard once(ending);
  if (ended) return;
  drain_earlier();
  OrderLock lock(order);
  closing = true;
  admit_at = 0;
  const auto any = [](const Operation&) { return true; };
  // What can still be pending afterwards waits for an operation that is calling `exit`.
  for (bool abandoned = true; abandoned || can_progress(*this, any); lock.lock()) {
    lock.unlock();
    drain(any);
    abandoned = pending() != 0 && abandon_open_operations(*this);
  }
  ended = true;
  bool stuck = false;
  records.for_each_pending([&](const Operation& op) { stuck = stuck || op.kind != OpKind::lease; });
  Variable* orphan = std::exchange(orphans, nullptr);
  lock.unlock();

  if (stuck) {
    keeper.add();  // For good, since threads are left running.
    crew->close_arenas();
  } else {
    crew->stop();
    for (const std::unique_ptr<SideLane>& lane : side_lanes) lane->stop();
    streams.stop();
    while (orphan != nullptr) disown(*std::exchange(orphan, orphan->next_orphan));
  }
  try {
    print_unreported(*this);
    tracer.save_requested();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Core::trim() noexcept {
  const std::lock_guard lock(order);
  if (pending() == 0 && waits.empty()) records.trim(next_seq);
}

}  // namespace plait::detail
