#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <cstddef>

#include "base/event_count.h"
#include "base/lock.h"
#include "deps/tracker.h"
#include "platform/settings.h"
#include "sched/executor.h"

namespace plait::detail {

class Dispatcher;

/// The executor of `Lane::main_thread`. It keeps ready jobs until its one thread asks for them.
class MainThread final : public Executor {
 public:
  static constexpr const char* why_closed =
      "it needs the engine's main thread, which has ended or cannot run it before the engine does";

  /// The calling thread becomes the main thread.
  MainThread(const Settings& settings, const DependencyTracker& tracker,
             Dispatcher& dispatcher) noexcept
      : settings_(settings), tracker_(tracker), dispatcher_(dispatcher) {}
  /// Makes the process's first thread the main thread. Call it before anything is pushed.
  void give_to_process() noexcept { owner_ = getpid(); }

  [[nodiscard]] bool is_here() const noexcept { return gettid() == owner_.load(); }
  /// Whether the caller is the main thread, at a point where that could wait.
  [[nodiscard]] bool may_serve() const noexcept;
  [[nodiscard]] bool has_work_here() const noexcept { return has_work_.load() && may_serve(); }
  /// Runs the ready jobs if the caller `may_serve`, and returns how many.
  std::size_t serve() noexcept { return has_work_here() ? run_ready() : 0; }
  /// Waits on `event`. If it `may_serve`, it also wakes for work, and returns whether it ran any.
  bool serve_or_sleep(EventCount& event, EventCount::Key key, Clock::duration at_most) noexcept;

  /// From now on its jobs fail, on whichever thread makes them ready.
  void close() noexcept;
  [[nodiscard]] bool closed() const noexcept { return owner_.load() == 0; }

  bool append(Job& job) noexcept override;
  void flush(bool may_run) noexcept override;
  void submit(JobList ready) noexcept override;

  bool busy() noexcept override { return visitors_.load() != 0; }
  void add_stats(EngineStats& stats) noexcept override { stats.run += run_.load(); }
  void stop() noexcept override;
  void reset_after_fork() noexcept override PLAIT_UNCHECKED;

 private:
  class Visit;

  void add(JobList ready) noexcept PLAIT_REQUIRES(lock_);
  std::size_t run_ready() noexcept;
  void announce() noexcept;

  const Settings& settings_;
  const DependencyTracker& tracker_;
  Dispatcher& dispatcher_;
  Atomic<pid_t> owner_ = gettid();

  AdaptiveLock lock_;
  JobHeap ready_ PLAIT_GUARDED_BY(lock_);
  /// Whether the work that is ready will be seen to: the callback has said so, or it is being run.
  bool announced_ PLAIT_GUARDED_BY(lock_) = false;
  Atomic<bool> has_work_ = false;  ///< Written under the lock.
  Atomic<EventCount*> sleeps_on_ = nullptr;
  Atomic<int> visitors_ = 0;  ///< Threads that are running its jobs or its callback.
  Atomic<std::uint64_t> run_ = 0;
};

}  // namespace plait::detail
