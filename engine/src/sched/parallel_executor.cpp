#include "sched/parallel_executor.h"

#include <utility>

#include "base/tuning.h"
#include "sched/parallel_loop.h"
#include "sched/worker.h"

namespace plait::detail {

bool ParallelExecutor::append(Task& task) noexcept {
  if (current != nullptr) {
    Worker::has_pushed = true;
  } else if (++pushes_ % tuning::busy_pushes == 0) [[unlikely]] {
    time_pushes();
  }
  return place_.queues[task.queue].append(task) && place_.pool.wanted();
}

[[gnu::noinline]] void ParallelExecutor::time_pushes() noexcept {
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(counted_at_, now) < tuning::busy_time) place_.pool.note_program_busy();
}

void ParallelExecutor::submit(TaskList ready) noexcept {
  while (!ready.empty()) {
    const unsigned queue = ready.front().queue;
    TaskList together;
    while (!ready.empty() && ready.front().queue == queue) together.push_back(*ready.pop_front());
    place_.queues[queue].add_shared(together);
  }
  place_.pool.notify();
}

void ParallelExecutor::parallel_for(const Task& owner, std::int64_t count, std::int64_t grain,
                                    LoopPiece piece) {
  if (count <= grain) return Executor::parallel_for(owner, count, grain, piece);
  ParallelLoop(owner, place_.settings.threads, count, grain, piece).run(*this);
}

void ParallelExecutor::offer(Opening& opening) noexcept {
  place_.openings.offer(opening);
  place_.pool.notify();
}

void ParallelExecutor::disown() noexcept {
  place_.openings.disown();
  place_.pool.disown();
}

void ParallelExecutor::serve(WorkerPool::Role role, Goal* goal) noexcept {
  Executor* const outer = std::exchange(current, this);
  Worker(place_, role, goal).serve();
  current = outer;
}

void ParallelExecutor::lend_slot() noexcept {
  if (Worker::occupied != nullptr) Worker::occupied->vacate();
  place_.pool.count_lent(1);
}

void ParallelExecutor::reclaim_slot() noexcept {
  if (Worker::occupied != nullptr) Worker::occupied->occupy();
  place_.pool.count_lent(-1);
}

bool ParallelExecutor::has_opening() noexcept {
  return place_.openings.any(
      [this](const Task& owner) { return !place_.queues[owner.queue].full(); });
}

bool ParallelExecutor::has_work() noexcept {
  const auto any = [](const DeviceQueue& queue, unsigned) {
    return !queue.full() && (queue.has_ready() || !queue.ring().empty());
  };
  if (has_opening() || place_.queues.any(any)) return true;
  producers_.pass();
  place_.queues.any([](const DeviceQueue& queue, unsigned) { return queue.pass(), false; });
  return place_.queues.any(any);
}

bool ParallelExecutor::backlogged() noexcept {
  bool found = has_opening();
  place_.queues.any([&](const DeviceQueue& queue, unsigned device) {
    const std::uint64_t head = queue.ring().head();
    const std::uint64_t taken = head - heads_seen_[device].exchange(head);
    const bool stuck =
        !queue.ring().empty() && (taken < tuning::batch_pace || queue.grain() != Grain::tiny);
    found = found || (!queue.full() && (stuck || queue.has_ready()));
    return false;
  });
  return found;
}

bool ParallelExecutor::looks_ahead() const noexcept {
  return place_.queues.any([](const DeviceQueue& queue, unsigned) { return !queue.batching(); });
}

void ParallelExecutor::add_stats(EngineStats& stats) noexcept {
  for (const SlotState& slot : place_.slots) {
    stats.run += slot.run.value();
    stats.bypassed += slot.bypassed.value();
    stats.batched += slot.batched.value();
  }
  stats.wake_ups += place_.pool.wake_ups();
}

}  // namespace plait::detail
