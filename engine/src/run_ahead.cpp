// How far pushes may get ahead of the work.

#include <algorithm>
#include <chrono>
#include <thread>

#include "core.h"
#include "process.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;

/// Runs a few ready operations, for one tick at most. Returns how many.
std::uint64_t help(Core& core) noexcept {
  const Pause pause;
  if (pause.interpreted()) return 0;  // Its signal handlers would run inside the body, and fail it.
  Crew& crew = *core.crew;
  const Crew::Seat seat(crew, Crew::Caller::pusher);
  if (!seat) return 0;
  const std::uint32_t epoch = crew.epoch();
  Cursor cursor{epoch % Device::max_cpus};
  std::uint64_t count = 0;
  Operation* op = nullptr;
  for (; count < 64 && (count == 0 || crew.epoch() == epoch); ++count) {
    if (op == nullptr) op = core.take(~core.settings.bound, cursor);
    if (op == nullptr) break;
    op = core.run(*op);
  }
  core.hand_over(op);
  return count;
}

/// Needs the order lock.
bool holds_lease(const Core& core) noexcept {
  return std::ranges::any_of(core.leases, [&](const Holding& holding) {
    return holding.thread == thread_number() && core.records.pending(holding.lease);
  });
}

/// The factor by which limits are raised, until the work that had stalled moves. Needs the order
/// lock.
double stretch(Core& core) noexcept {
  Core::Stall& stall = core.stall;
  if (stall.stretch != 1 &&
      (!core.records.pending(stall.oldest) || core.pending() < stall.pending)) {
    stall.stretch = 1;
  }
  return stall.stretch;
}

/// The oldest operation may be waiting for something that the sleeping pusher has yet to do.
void double_limits(Core& core, Clock::time_point now) noexcept {
  const std::lock_guard lock(core.order);
  if (now - core.stall.at < 1s) return;  // Another pusher has.
  Ref oldest{nullptr, UINT64_MAX};
  core.records.for_each_pending([&](Operation& op) {
    if (op.seq < oldest.seq) oldest = {&op, op.seq};
  });
  if (oldest.op != nullptr) core.stall = {stretch(core) * 2, oldest, core.pending(), now};
}

}  // namespace

[[gnu::noinline]] void Core::admit(OrderLock& lock) {
  const bool helps = settings.pusher_helps && settings.schedule != Schedule::serial;
  for (std::uint64_t earned = 0, helped = 0;; lock.lock()) {
    flow.ignore(std::exchange(helped, 0));
    if (ended || (closing && Frame::operation_of(*this) == nullptr)) {
      lock.unlock();
      stop_here_if_exiting();
      throw Error("push: the engine has ended");
    }
    if (Frame::current != nullptr) return;
    if (forking && !is_forking_thread()) {
      lock.unlock();
      const Pause pause;
      std::this_thread::sleep_for(100us);
      continue;
    }
    if (holds_lease(*this)) return;
    const std::uint64_t backlog = pending();
    const auto base = static_cast<double>(settings.max_pending);
    const double spare = base * stretch(*this) - static_cast<double>(backlog);
    if (backlog >= window && helps && earned == 0) {
      const bool saturated = flow.saturated(queues, Clock::now());
      lock.unlock();
      if (saturated) {  // The workers will have made room in a moment.
        spin_for(Flow::pause);
        continue;
      }
      // One push for each operation run keeps the backlog level. If none was ready, go on.
      helped = help(*this);
      earned = helped == 0 ? 32 : helped;
    } else if (spare < 1) {
      lock.unlock();
      const auto over = [&](double factor) {
        return static_cast<double>(pending()) >= base * factor;
      };
      hold_back(over, static_cast<std::int64_t>(backlog / 8 + 1));
    } else {
      const std::uint64_t credit =
          std::max(backlog < window ? window - backlog : 0, earned == 0 ? 16 : earned);
      if (forking) return;
      admit_at = pushed.load(std::memory_order_relaxed) +
                 static_cast<std::uint64_t>(std::min(static_cast<double>(credit), spare));
      return;
    }
  }
}

void Core::hold_back(FunctionRef<bool(double)> over, std::int64_t batch) {
  if (Frame::current != nullptr) return;
  const auto must_wait = [&] {
    OrderLock lock(order);
    if (pending() == 0 || closing || holds_lease(*this)) return false;
    const double factor = stretch(*this);
    lock.unlock();
    return over(factor);
  };
  if (!must_wait()) return;

  Pause pause;
  const Crew::Rest rest(*crew);
  std::uint64_t finished = queues.finished();
  for (Clock::time_point moved = Clock::now();;) {
    const std::uint32_t ticket = room.ticket();
    wake_pushers_in.store(batch);
    if (!must_wait()) return;
    // The count only spares wake-ups. The timeout covers room that is made in any other way.
    room.sleep(ticket, 5ms);
    crew->retry_threads();
    const Clock::time_point now = Clock::now();
    pause.poll(now);
    const std::uint64_t before = std::exchange(finished, queues.finished());
    if (finished != before || crew->busy()) moved = now;
    if (now - moved < 1s) continue;
    moved = now;
    double_limits(*this, now);
  }
}

}  // namespace plait::detail
