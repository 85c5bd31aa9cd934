#include "worker.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "process.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;
using Standing = Crew::Standing;

constexpr auto batch_interval = 6us;
constexpr auto search_interval = 500ns;
constexpr auto search_length = 200us;
constexpr auto probe_length = 3us;
constexpr std::int64_t most_patience = 8192;
constexpr std::uint32_t ticks_until_hand_back = 8;

}  // namespace

Worker::Worker(Core& core, Crew& crew, unsigned device, bool from_arena) noexcept
    : core_(core),
      crew_(crew),
      from_arena_(from_arena),
      first_epoch_(crew.epoch()),
      epoch_(first_epoch_),
      cursor_{.device = device, .patience = least_patience} {
  guard_exit(from_arena);
  if (from_arena) (void)std::fesetenv(&core.settings.float_modes);
}

Worker::~Worker() {
  if (binding_ != nullptr) sched_setaffinity(0, sizeof home_, &home_);
}

void Worker::work() noexcept {
  const auto join_any = [&](const Operation& owner) {
    prepare_for(owner);
    return true;
  };
  for (Operation* op = nullptr;;) {
    if (crew_.epoch() != epoch_) [[unlikely]] {
      core_.hand_over(std::exchange(op, nullptr));
      if (!stay()) return;
    }
    if (op == nullptr) op = take();
    if (op != nullptr) {
      ++batch_;
      prepare_for(*op);
      op = core_.run(*op);
    } else if (!core_.loops.join(core_, join_any) && !search()) {
      return;
    }
  }
}

inline Operation* Worker::take() noexcept {
  if (batch_ != 0) {
    if (Operation* op = core_.take(all_devices, cursor_, false)) return op;
    // Each look takes cache lines from the pusher, so while it is busy, let a batch gather.
    Clock::time_point now = Clock::now();
    const bool pushed_here = std::exchange(Frame::pushed, false);
    if (batch_ > 1 && !pushed_here && cursor_.patience > 0 && now - looked_at_ < batch_interval) {
      now = spin_for(batch_interval - (now - looked_at_));
    }
    looked_at_ = now;
    batch_ = 0;
  }
  return core_.take(all_devices, cursor_);
}

inline void Worker::prepare_for(const Operation& op) noexcept {
  if (standing_ != Standing::working) [[unlikely]] {
    standing_ = Standing::working;
    crew_.found_work();
  }
  if (core_.settings.bound != 0) [[unlikely]]
    bind(op.queue);
}

void Worker::bind(unsigned device) noexcept {
  const Settings& settings = core_.settings;
  const cpu_set_t* binding =
      (settings.bound >> device & 1U) != 0 ? &settings.bindings[device] : nullptr;
  if (binding == binding_) return;
  if (binding_ == nullptr) sched_getaffinity(0, sizeof home_, &home_);
  sched_setaffinity(0, sizeof home_, binding == nullptr ? &home_ : binding);
  binding_ = binding;
}

/// Waits until it is worth looking for work again. Returns false if it has left its seat instead.
bool Worker::search() noexcept {
  // A worker that keeps running into others stands back, to see if they do better without it.
  const bool probing = cursor_.patience <= 0;
  if (standing_ == Standing::working || probing || dry_since_ == Clock::time_point()) {
    dry_since_ = Clock::now();
    (void)flow_.saturated(core_.queues, dry_since_);
  }
  if (standing_ == Standing::working) {
    standing_ = Standing::searching;
    searchers_ = crew_.begin_search();
    if (searchers_ == 0 && crew_.dismiss(standing_, true)) return false;
    searchers_ = std::max(searchers_, 1);
  }
  if (probing) cursor_.patience = patience_ = std::min(patience_ * 4, most_patience);

  Clock::duration pause = probing ? Clock::duration(probe_length) : search_interval;
  do {
    looked_at_ = spin_for(pause * searchers_);  // So that all together look as often as one.
    if (flow_.saturated(core_.queues, looked_at_)) {
      cursor_.patience = patience_ = least_patience;
      dry_since_ = looked_at_;
      pause = Flow::pause;
    } else if (!crew_.worth_spinning(looked_at_ - dry_since_, search_length)) {
      return !crew_.dismiss(standing_, false);
    } else if (flow_.moved() && core_.pending() <= 1 && !core_.loops.any()) {
      // One at a time, and somebody takes them: most likely a thread that pushes, then waits.
      pause = std::min<Clock::duration>(2 * pause, 2 * Flow::pause);
    } else {
      break;
    }
  } while (crew_.epoch() == epoch_);
  return true;
}

/// Moves on to the next device, unless the seat or the thread is needed elsewhere.
bool Worker::stay() noexcept {
  epoch_ = crew_.epoch();
  cursor_.device = (cursor_.device + 1) % Device::max_cpus;
  batch_ = 0;
  if (crew_.dismiss(standing_, true)) return false;
  // A oneTBB task that never ended would starve the host's arenas.
  if (!from_arena_ || epoch_ - first_epoch_ < ticks_until_hand_back) return true;
  crew_.replace(standing_, cursor_.device);
  return false;
}

}  // namespace plait::detail
