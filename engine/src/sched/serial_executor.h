#pragma once

#include "sched/queue_executor.h"
#include "sched/region.h"

namespace plait::detail {

/// Runs one job at a time. Under the serial schedule that is the oldest ready one, inside the push
/// if it can be. Under the shuffled one, jobs gather, and the seed decides their order. It also
/// serves the parallel schedule, by priority, where oneTBB cannot: in the child of a `fork`, and if
/// the system gives no thread.
///
/// A plain thread runs what no thread of the program does.
class SerialExecutor : public QueueExecutor {
 public:
  SerialExecutor(const Settings& settings, Runner& runner, bool use_tbb)
      : QueueExecutor(settings, runner, "plait-worker", 1),
        settings_(settings),
        use_tbb_(use_tbb) {}

  bool append(Job& job) noexcept override;
  void flush(bool may_run) noexcept override;
  void help(WaitPredicate& predicate) noexcept override;
  void run_beside(FunctionRef<void()> work) noexcept override;
  void stop() noexcept override;

 protected:
  void enter(FunctionRef<void()> work) noexcept override;

 private:
  void begin_blocking() noexcept override;
  void end_blocking() noexcept override;
  void count_sleepers(int change) noexcept override;

  void serve() noexcept override;
  void rank(Job& job) const noexcept override;

  [[nodiscard]] bool try_occupy() noexcept;
  void occupy() noexcept;
  [[nodiscard]] Job* take_wanted(WaitPredicate& predicate) noexcept PLAIT_REQUIRES(lock_);

  /// What this thread has appended, so that no other runs it first.
  static inline constinit thread_local JobList unflushed;
  const Settings& settings_;
  const IsolatedRegion::Place place_{this, &runner_};
  const bool use_tbb_;
  Atomic<int> sleepers_ = 0;
  Atomic<int> blocked_ = 0;
  EventCount gathered_;
};

}  // namespace plait::detail
