#pragma once

#include "base/lock.h"
#include "sched/executor.h"

namespace plait::detail {

/// Has no thread: a task runs on the one that makes it ready. If another is in here already, that
/// one runs it, so a chain of any length is a loop.
class InlineExecutor final : public Executor {
 public:
  explicit InlineExecutor(Runner& runner) noexcept : runner_(runner) {}

  bool append(Task& task) noexcept override;
  void flush(bool /*may_run*/) noexcept override { submit({}); }
  void submit(TaskList ready) noexcept override;

  bool busy() noexcept override;
  void add_stats(EngineStats& stats) noexcept override { stats.run += run_.value(); }
  bool retry_threads(bool /*stand_in*/) noexcept override { return false; }
  void stop() noexcept override;
  void disown() noexcept override PLAIT_UNCHECKED;

 private:
  void lend_slot() noexcept override {}
  void reclaim_slot() noexcept override {}

  Runner& runner_;
  SpinLock lock_;
  TaskList ready_ PLAIT_GUARDED_BY(lock_);
  bool serving_ PLAIT_GUARDED_BY(lock_) = false;
  Counter run_;
};

}  // namespace plait::detail
