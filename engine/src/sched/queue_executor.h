#pragma once

#include "base/lock.h"
#include "sched/executor.h"
#include "sched/thread_pool.h"

namespace plait::detail {

/// Keeps ready jobs in one heap, which up to `limit` threads serve. It calls plain threads as it
/// needs them: for the copy and blocking lanes, and for launching on a stream.
class QueueExecutor : public Executor {
 public:
  QueueExecutor(const Settings& settings, Runner& runner, const char* name, int limit)
      : runner_(runner), limit_(limit), threads_(settings, runner, name, [this] { serve(); }) {}

  bool append(Job& job) noexcept override;
  void flush(bool /*may_run*/) noexcept override { submit({}); }
  void submit(JobList ready) noexcept override;

  /// Has a thread become idle, so that the runner hears of it a while later.
  void restart_idle_timer() noexcept;
  /// Whether jobs are ready, but the system gives no thread and all the others are blocked.
  [[nodiscard]] bool starved() noexcept;

  bool busy() noexcept override;
  void add_stats(EngineStats& stats) noexcept override;
  bool retry_threads(bool stand_in) noexcept override { return threads_.retry(stand_in); }
  void stop() noexcept override { threads_.stop(); }
  void reset_after_fork() noexcept override PLAIT_UNCHECKED;

 protected:
  void begin_blocking() noexcept override { vacate(); }
  void end_blocking() noexcept override;

  /// Has some thread `serve`.
  virtual void call_thread() noexcept { threads_.call(); }
  virtual void serve() noexcept;
  /// For a thread that has a place: calls `work`, which runs jobs.
  virtual void enter(FunctionRef<void()> work) noexcept;
  virtual JobList run(Job& job, RunContext& context) noexcept { return runner_.run(job, context); }
  /// Gives a job the priority by which it waits in the heap.
  virtual void rank(Job& /*job*/) const noexcept {}

  void add(JobList ready) noexcept PLAIT_REQUIRES(lock_);
  /// For a thread that has a place. Runs what `take` gives, which it calls under the lock.
  void run_jobs(FunctionRef<Job*()> take, WaitPredicate* predicate) noexcept;
  /// Gives up a place, and notifies `parking_spot(this)`.
  void vacate() noexcept;

  Runner& runner_;
  AdaptiveLock lock_;
  JobHeap ready_ PLAIT_GUARDED_BY(lock_);
  int serving_ PLAIT_GUARDED_BY(lock_) = 0;  ///< Threads that have a place.
  /// Threads of the program that wait for a place. They go first, or they could wait for ever.
  Atomic<int> entering_ = 0;
  Atomic<bool> stopped_ = false;

 private:
  /// Unlocks, and calls a thread if a job and a place are free.
  void unlock_and_call(Guard<AdaptiveLock>& guard) noexcept PLAIT_UNCHECKED;

  const int limit_;
  /// One thread is called at a time, and each calls the next if work is left.
  bool called_ PLAIT_GUARDED_BY(lock_) = false;
  EngineStats stats_ PLAIT_GUARDED_BY(lock_);
  ThreadPool threads_;
};

/// Has no thread: a job runs on the one that makes it ready. If another is serving already, that
/// one runs it, so a chain of any length is a loop.
class DirectExecutor final : public QueueExecutor {
 public:
  DirectExecutor(const Settings& settings, Runner& runner)
      : QueueExecutor(settings, runner, "", 1) {}

  void stop() noexcept override {
    parking_spot(this).wait_until([this] { return !busy(); });
  }

 private:
  void call_thread() noexcept override { serve(); }
  void enter(FunctionRef<void()> work) noexcept override { work(); }
};

}  // namespace plait::detail
