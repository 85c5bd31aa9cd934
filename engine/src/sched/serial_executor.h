#pragma once

#include "base/event_count.h"
#include "base/lock.h"
#include "sched/executor.h"
#include "sched/thread_pool.h"

namespace plait::detail {

/// Runs one task at a time. Under the serial schedule that is the oldest ready one, inside the push
/// if it can be. Under the shuffled one, tasks gather, and the seed decides their order.
///
/// A plain thread runs what no thread of the program does.
class SerialExecutor final : public Executor {
 public:
  SerialExecutor(const Settings& settings, Runner& runner, bool use_tbb);

  bool append(Task& task) noexcept override;
  void flush(bool may_run) noexcept override;
  void submit(TaskList ready) noexcept override;
  void help(Goal& goal) noexcept override;

  bool busy() noexcept override;
  void add_stats(EngineStats& stats) noexcept override;
  bool retry_threads(bool stand_in) noexcept override { return threads_.retry(stand_in); }
  void stop() noexcept override;
  void disown() noexcept override PLAIT_UNCHECKED;

 private:
  void lend_slot() noexcept override;
  void reclaim_slot() noexcept override;
  void count_sleepers(int change) noexcept override;

  [[nodiscard]] int priority_of(const Task& task) const noexcept;
  void add(TaskList ready) noexcept PLAIT_REQUIRES(lock_);
  [[nodiscard]] bool try_enter() noexcept;
  void enter() noexcept;
  void leave() noexcept;
  void call_thread() noexcept;
  void serve() noexcept;
  /// Needs the one slot.
  void run_ready(Goal* goal) noexcept;
  [[nodiscard]] Task* take(Goal* goal) noexcept PLAIT_REQUIRES(lock_);

  /// What this thread has appended, so that no other runs it first.
  static inline constinit thread_local TaskList unflushed;
  Runner& runner_;
  const bool shuffled_;
  const std::uint64_t seed_;
  Atomic<bool> use_tbb_;

  SpinLock lock_;
  TaskHeap ready_ PLAIT_GUARDED_BY(lock_);
  bool occupied_ PLAIT_GUARDED_BY(lock_) = false;
  bool called_ PLAIT_GUARDED_BY(lock_) = false;
  bool stopped_ PLAIT_GUARDED_BY(lock_) = false;
  int sleepers_ PLAIT_GUARDED_BY(lock_) = 0;
  EngineStats stats_ PLAIT_GUARDED_BY(lock_);
  Atomic<int> entering_ = 0;  ///< Threads that wait for the slot.
  Atomic<int> absent_ = 0;
  EventCount gathered_;
  ThreadPool threads_;
};

}  // namespace plait::detail
