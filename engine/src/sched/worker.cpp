// How a thread chooses its next task.

#include "sched/worker.h"

#include <algorithm>
#include <utility>

#include "base/tuning.h"

namespace plait::detail {

void Worker::serve() noexcept {
  place_.runner.on_enter(role_ == Role::tbb_worker);
  if (role_ != Role::caller) arrived_at_ = now_ = Clock::now();
  while (const std::optional<unsigned> slot = search()) {
    SlotState shared_number;
    context_.slot = *slot;
    slot_ = *slot < place_.slots.size() ? &place_.slots[*slot] : &shared_number;
    tasks_run_ = 0;
    const unsigned outer_slot = std::exchange(Executor::current_slot, *slot);
    place_.pool.run_in_arena(*slot, [this] { work(); });
    Executor::current_slot = outer_slot;
    leave_device();
    place_.pool.release_slot(role_, *slot);
    if (tasks_run_ != 0) dry_since_ = {};
    if (tasks_run_ > 1) poll_interval_ = {};
    if (tasks_run_ == 0 && !pause()) leaving_ = true;
  }
}

PLAIT_FLATTEN void Worker::work() noexcept {
  round_size_ = round_left_ = 1;
  round_start_ = role_ == Role::caller ? Clock::time_point() : Clock::now();
  for (Task* task = nullptr; task != nullptr || (task = take()) != nullptr || join_opening();) {
    if (task != nullptr) task = run(*task);
    if (must_stop() || (goal_ != nullptr && goal_->reached(false))) return put_back(task);
    if (round_left_ == 0) task = review(task);
  }
}

/// Returns the successor to run next, while what this task wrote is still in cache.
Task* Worker::run(Task& task) noexcept {
  if (tasks_run_++ == 0) place_.pool.look_again(2);  // So the workers double while work is left.
  slot_->run.add();
  context_.timed = --round_left_ == 0 && round_start_ != Clock::time_point();
  TaskList ready = place_.runner.run(task, context_);
  if (context_.batched != 0) [[unlikely]] {
    slot_->run.add(context_.batched);
    slot_->batched.add(std::exchange(context_.batched, 0));
  }
  if (ready.empty()) return nullptr;

  const bool alone = ready.single();
  Task* next = nullptr;
  TaskList here;
  while (Task* const successor = ready.pop_front()) {
    if (successor->queue != device_) {
      place_.queues[successor->queue].add_shared(TaskList(*successor));
    } else if (next == nullptr && queue_->may_bypass(*successor, alone) &&
               (goal_ == nullptr || goal_->wants(*successor))) {
      next = successor;
    } else {
      here.push_back(*successor);
    }
  }
  if (!alone || next == nullptr) {
    queue_->add_local(here, context_.slot);
    if (queue_->urgent()) put_back(std::exchange(next, nullptr));
    in_batch_ = false;
    place_.pool.notify();
  }
  if (next != nullptr) slot_->bypassed.add();
  return next;
}

Task* Worker::take() noexcept {
  Task* const task = in_batch_ && !queue_->urgent() ? take_from_batch() : nullptr;
  return task != nullptr ? task : take_from_any();
}

[[gnu::noinline]] Task* Worker::take_from_any() noexcept {
  Task* task = nullptr;
  place_.queues.any(
      [&](DeviceQueue& queue, unsigned device) {
        if (&queue != queue_ && ((!queue.has_ready() && queue.ring().empty()) || !enter(device)))
          return false;
        return (task = take_from(queue)) != nullptr;
      },
      device_);
  return task;
}

Task* Worker::take_from(DeviceQueue& queue) noexcept {
  in_batch_ = false;
  if (queue.urgent()) {
    // A caller that does not want it must not keep a slot for anything less.
    if (Task* const task = queue.take_ranked(goal_); task != nullptr || queue.urgent()) return task;
  }
  if (Task* const task = queue.take(context_.slot, goal_, slot_->share)) {
    if (slot_->share > 1) place_.pool.notify();  // The rest of a share was out of sight on its way.
    return task;
  }
  if (queue.ring().empty()) return queue.take_ranked(goal_);
  if (link_ring()) return queue.take(context_.slot, goal_, slot_->share);
  const bool tiny = queue.grain() == Grain::tiny;
  draining_ = draining_ || (tiny && queue.try_drain());
  in_batch_ = draining_ || !tiny;
  return in_batch_ ? take_from_batch() : nullptr;
}

Task* Worker::take_from_batch() noexcept {
  for (int looks = 0; looks != tuning::longest_round; ++looks) {
    Task* task = queue_->take_unlinked(false);
    if (task == nullptr) {
      if (goal_ == nullptr) {
        const Clock::time_point now = Clock::now();
        const bool gathers = batch_size_ > 1 && !std::exchange(has_pushed, false);
        looked_at_ = gathers ? spin_until(looked_at_ + tuning::gather_time) : now;
        round_start_ += looked_at_ - now;
        batch_size_ = 0;
      }
      task = queue_->take_unlinked(true);
      if (task == nullptr) break;
    }
    ++batch_size_;
    if (place_.runner.link(*task) != nullptr) continue;
    if (goal_ != nullptr && !goal_->wants(*task)) return put_back(task), nullptr;
    slot_->batched.add();
    return task;
  }
  return nullptr;
}

/// Empties the ring of a device that has stopped batching. Returns whether it had to.
bool Worker::link_ring() noexcept {
  if (queue_->batching() || queue_->ring().empty()) return false;
  stop_draining();
  while (!queue_->batching() && queue_->link_oldest()) place_.pool.notify();
  return true;
}

[[gnu::noinline]] bool Worker::join_opening() noexcept {
  const auto wanted = [this](const Task& owner) {
    return may_enter(place_.queues[owner.queue]) && (goal_ == nullptr || goal_->wants(owner));
  };
  const auto admit = [this](const Task& owner) {
    if (!enter(owner.queue)) return false;
    if (tasks_run_++ == 0) place_.pool.look_again(2);
    return true;
  };
  if (!place_.openings.join(wanted, admit, [this] { return must_stop(); })) return false;
  if (round_start_ != Clock::time_point()) round_start_ = Clock::now();
  return true;
}

[[gnu::noinline]] void Worker::put_back(Task* task) noexcept {
  if (task == nullptr) return;
  queue_->add_local(TaskList(*task), context_.slot);
  in_batch_ = false;
  place_.pool.notify();
}

bool Worker::must_stop() const noexcept {
  return leaving_ || (place_.pool.surplus() && (goal_ == nullptr || place_.pool.stopped()));
}

/// Does all that depends on time. Returns the task to run instead of `next`.
[[gnu::noinline]] Task* Worker::review(Task* next) noexcept {
  const Clock::time_point now = Clock::now();
  slot_->since_turn += round_size_;
  if (round_start_ != Clock::time_point()) measure(now - round_start_);
  round_start_ = now;
  round_left_ = round_size_;
  in_batch_ = false;
  if (link_ring()) round_start_ = Clock::now();
  leaving_ = role_ == Role::tbb_worker && now - arrived_at_ > tuning::hand_back_time;

  if (now - slot_->turned_at < tuning::fairness_time) return next;
  if (slot_->since_turn >= tuning::fairness_count && !queue_->urgent() &&
      (next == nullptr || next->ordinary())) {
    slot_->since_turn = 0;
    slot_->turned_at = now;
    if (Task* const neglected = queue_->take_neglected(goal_))
      put_back(std::exchange(next, neglected));
  }
  if (!place_.queues.several()) return next;
  slot_->turned_at = now;
  put_back(next);
  leave_device();
  device_ = (device_ + 1) % Device::max_cpus;
  return nullptr;
}

/// Sizes the next round and the next share, and votes on the grain.
void Worker::measure(Clock::duration elapsed) noexcept {
  const Clock::duration mean = std::max(elapsed / round_size_, Clock::duration(1));
  round_size_ = static_cast<int>(std::clamp<std::int64_t>(
      tuning::round_time / mean, 1, std::min(2 * round_size_, tuning::longest_round)));
  slot_->share = std::clamp<std::size_t>(tuning::share_time / mean, 1, tuning::largest_share);
  if (const bool is_long = mean > tuning::spin_time / 2; place_.long_bodies.load() != is_long)
    place_.long_bodies.store(is_long);

  // One body was timed. The mean shows up a long one among the others.
  const Clock::duration body = std::max(context_.body_time, mean - tuning::small_body);
  const Grain grain = body < tuning::tiny_body    ? Grain::tiny
                      : body < tuning::small_body ? Grain::small
                                                  : Grain::large;
  slot_->votes =
      std::exchange(slot_->vote, grain) == grain ? std::min(slot_->votes + 1, tuning::votes) : 1;
  if (slot_->votes == tuning::votes || elapsed > tuning::share_time) {
    queue_->set_grain(grain);
    slot_->votes = 0;
  }
}

bool Worker::enter(unsigned device) noexcept {
  DeviceQueue& queue = place_.queues[device];
  if (&queue == queue_) return true;
  if (queue.binding() != nullptr && (role_ == Role::caller || !queue.try_occupy())) return false;
  leave_device();
  pin(queue.binding());
  device_ = device;
  queue_ = &queue;
  if (queue.binding() != nullptr) occupied = &queue;
  if (goal_ != nullptr && goal_->kind == Goal::Kind::some) queue.leave_oldest();
  return true;
}

void Worker::leave_device() noexcept {
  stop_draining();
  queue_ = nullptr;
  if (occupied == nullptr) return;
  std::exchange(occupied, nullptr)->vacate();
  place_.pool.look_again();
}

void Worker::stop_draining() noexcept {
  if (std::exchange(draining_, false)) queue_->stop_draining();
  in_batch_ = false;
}

void Worker::pin(const cpu_set_t* binding) noexcept {
  if (binding == pinned_) return;
  if (pinned_ == nullptr) sched_getaffinity(0, sizeof home_, &home_);
  sched_setaffinity(0, sizeof home_, binding == nullptr ? &home_ : binding);
  pinned_ = binding;
}

bool Worker::may_enter(const DeviceQueue& queue) const noexcept {
  return &queue == queue_ || queue.binding() == nullptr || (role_ != Role::caller && !queue.full());
}

}  // namespace plait::detail
