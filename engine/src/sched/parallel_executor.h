#pragma once

#include <array>
#include <cstdint>

#include "sched/executor.h"
#include "sched/workplace.h"

namespace plait::detail {

/// Runs compute tasks on up to `threads` threads, in a oneTBB arena. `DeviceQueue` says where tasks
/// wait, `WorkerPool` which threads come, and `Worker` what each of them runs next.
class ParallelExecutor final : public Executor, private WorkerPool::Work {
 public:
  ParallelExecutor(const Settings& settings, Runner& runner, const SpinLock& producers,
                   bool use_tbb)
      : producers_(producers), place_(*this, settings, runner, *this, use_tbb) {}

  void require_queue(unsigned queue) override { place_.queues.require(queue); }
  bool append(Task& task) noexcept override;
  void flush(bool /*may_run*/) noexcept override { place_.pool.notify(); }
  void submit(TaskList ready) noexcept override;

  void help(Goal& goal) noexcept override { serve(WorkerPool::Role::caller, &goal); }
  void expedite(Task& task) noexcept override { place_.queues[task.queue].expedite(task); }
  void parallel_for(const Task& owner, std::int64_t count, std::int64_t grain,
                    LoopPiece piece) override;
  void offer(Opening& opening) noexcept override;
  void close(Opening& opening) noexcept override { place_.openings.close(opening); }

  bool looks_ahead() const noexcept override;
  bool busy() noexcept override { return place_.pool.busy(); }
  bool saturated() noexcept override { return place_.pool.saturated(); }
  void add_stats(EngineStats& stats) noexcept override;
  bool retry_threads(bool stand_in) noexcept override {
    return place_.pool.retry_threads(stand_in);
  }
  void stop() noexcept override { place_.pool.stop(); }
  void disown() noexcept override;

 private:
  void lend_slot() noexcept override;
  void reclaim_slot() noexcept override;
  void count_sleepers(int change) noexcept override { place_.pool.count_sleepers(change); }

  void time_pushes() noexcept;
  [[nodiscard]] bool has_opening() noexcept;

  bool has_work() noexcept override;
  bool backlogged() noexcept override;
  void serve(WorkerPool::Role role) noexcept override { serve(role, nullptr); }
  void serve(WorkerPool::Role role, Goal* goal) noexcept;

  const SpinLock& producers_;
  Workplace place_;
  std::array<std::atomic<std::uint64_t>, Device::max_cpus> heads_seen_{};  ///< By `backlogged`.

  // Guarded by the producers' lock.
  alignas(apart) std::uint64_t pushes_ = 0;
  Clock::time_point counted_at_;
};

}  // namespace plait::detail
