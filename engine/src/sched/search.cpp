// What a thread does while it has no task.

#include <algorithm>
#include <utility>

#include "base/tuning.h"
#include "sched/worker.h"

namespace plait::detail {

using namespace std::chrono_literals;

/// Spins until it sees work and gets a slot. Returns none once it has left.
std::optional<unsigned> Worker::search() noexcept {
  WorkerPool& pool = place_.pool;
  while (!leaving_ && !pool.stopped()) {
    if (goal_ != nullptr ? goal_->reached(true) : pool.surplus() && pool.leave(role_, true))
      return std::nullopt;
    if (sees_work()) {
      if (goal_ != nullptr) goal_->prepare();
      const bool insists = goal_ != nullptr && goal_->kind == Goal::Kind::insistent;
      if (const std::optional<unsigned> slot = pool.acquire_slot(role_, insists)) return slot;
      if (goal_ != nullptr && place_.long_bodies.load()) break;
    }
    if (!pause()) break;
  }
  if (goal_ == nullptr) pool.leave(role_, false);
  return std::nullopt;
}

bool Worker::sees_work() noexcept {
  const auto has_work = [this](DeviceQueue& queue, unsigned device) {
    if (!may_enter(queue)) return false;
    if (queue.being_drained()) return batch_is_stuck(device) || queue.has_ready();
    return queue.has_ready() || !queue.ring().empty();
  };
  const auto may_join = [this](const Task& owner) { return may_enter(place_.queues[owner.queue]); };
  return place_.openings.any(may_join) || place_.queues.any(has_work, watched_.device);
}

/// Watches other threads' batches, one at a time, and ends the batching of a device if a long body
/// is holding it up.
bool Worker::batch_is_stuck(unsigned device) noexcept {
  if (now_ < watched_.until) return false;
  DeviceQueue& queue = place_.queues[device];
  const std::uint64_t head = queue.ring().head();
  if (watched_.device != device || watched_.until == Clock::time_point()) {
    watched_ = {device, head, queue.ring().tail(), Clock::now() + tuning::watch_interval};
    return false;
  }
  const bool stuck = head < watched_.tail && head - watched_.head < tuning::batch_pace;
  if (stuck) queue.set_grain(Grain::large);
  if (head != watched_.head) dry_since_ = now_;
  watched_ = {(device + 1) % Device::max_cpus, 0, 0, {}};
  return stuck;
}

/// Returns false if it has been idle for long enough to sleep.
bool Worker::pause() noexcept {
  const Clock::time_point start = Clock::now();
  if (dry_since_ == Clock::time_point()) dry_since_ = start;
  Clock::duration longest = tuning::longest_poll_interval;
  if (goal_ == nullptr) {
    // A thread that pushes one task at a time and runs it itself is best left alone.
    const std::uint64_t before = std::exchange(caller_visits_, place_.pool.caller_visits());
    if (static_cast<std::int64_t>(caller_visits_ - before) * 1us > poll_interval_) {
      longest = tuning::spin_time / 2;
      dry_since_ = start;
    }
  }
  poll_interval_ = std::clamp<Clock::duration>(2 * poll_interval_, tuning::poll_interval, longest);
  // All the idle workers together look about as often as one.
  const int searchers = goal_ == nullptr ? std::max(place_.pool.searchers(), 1) : 1;
  now_ = spin_until(start +
                    std::min<Clock::duration>(poll_interval_ * searchers, tuning::spin_time / 2));
  const Clock::duration patience =
      place_.settings.may_spin() ? Clock::duration(tuning::spin_time) : 2 * tuning::watch_interval;
  return now_ - dry_since_ < patience;
}

}  // namespace plait::detail
