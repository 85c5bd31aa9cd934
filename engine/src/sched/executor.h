#pragma once

// An executor decides which thread runs which job, and when. What a job does, and what it waits
// for, are known only to its runner.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "base/spin.h"
#include "plait/engine/function_ref.h"
#include "plait/engine/stats.h"
#include "sched/job.h"

namespace plait::detail {

class Executor;

/// What an executor and a runner tell each other about the running of one job.
struct RunContext {
  Executor* executor;
  unsigned slot = 0;  ///< A small number that threads rarely share, to spread counts by.
  bool timed = false;
  std::optional<Clock::duration> body_time = {};  ///< Set by the runner, if `timed`.
};

class Runner {
 public:
  /// Returns null if `job` is ready. Otherwise the runner keeps it until it is, and returns one
  /// that it waits for.
  [[nodiscard]] virtual Job* link(Job& job) noexcept = 0;
  /// Returns the jobs of the calling executor that this one has made ready, oldest first.
  virtual JobList run(Job& job, RunContext& context) noexcept = 0;
  /// A hint that `job` may run soon. Its record may have been reused already.
  virtual void prefetch(const Job& /*job*/) const noexcept {}
  /// Makes `home`, which is not 0, that of the variables that a ready job writes. A variable's
  /// *home* is the thread that probably has its data in cache.
  virtual void set_home(const Job& /*job*/, std::uint32_t /*home*/) const noexcept {}
  /// Whether more of a ready job's variables have other homes than this one.
  [[nodiscard]] virtual bool is_foreign(const Job& /*job*/, std::uint32_t /*home*/) const noexcept {
    return false;
  }

  /// The calling thread is about to run jobs.
  virtual void on_enter(bool /*is_arena_thread*/) noexcept {}
  /// One of the executor's threads has had nothing to do for a while.
  virtual void on_idle() noexcept {}
  /// The system gave no thread. From now on somebody must call `retry_threads`.
  virtual void on_thread_refused() noexcept {}

 protected:
  ~Runner() = default;
};

/// What a thread of the program is waiting for, and so which jobs it may run meanwhile.
class WaitPredicate {
 public:
  /// A job that may be ready, and that the thread wants.
  struct Candidate {
    Job* job;
    std::uint64_t seq;
    unsigned cpu;
  };

  /// Finds candidates among the `most` nearest jobs. Call it before `wants`.
  virtual std::span<const Candidate> prepare(std::size_t /*most*/) noexcept { return {}; }
  /// Whether the thread may run `job`. It is called under the executor's locks, and must take none.
  [[nodiscard]] virtual bool wants(const Job& job) noexcept = 0;
  /// Whether it waits for particular jobs, which would otherwise queue behind unrelated work.
  [[nodiscard]] virtual bool selective() const noexcept { return false; }
  /// Whether the thread is to stop helping. It is called while the thread is `idle`, and after each
  /// job, when it must be cheap.
  [[nodiscard]] virtual bool reached(bool idle) noexcept = 0;

 protected:
  ~WaitPredicate() = default;
};

/// Work that a body on another lane offers to the compute threads.
class OfferedWork {
 public:
  virtual void run() noexcept = 0;

 protected:
  ~OfferedWork() = default;
};

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Call before any job names this CPU device. Needs the producers' lock.
  virtual void require_cpu(unsigned /*cpu*/) {}
  /// Takes a job that may not be ready. Callers hold one lock, the *producers' lock*. If it
  /// returns true, the thread must then `flush`.
  [[nodiscard]] virtual bool append(Job& job) noexcept = 0;
  /// Starts what `append` has made ready. The caller may be made to run jobs only if it `may_run`,
  /// and so holds no lock.
  virtual void flush(bool may_run) noexcept = 0;
  /// Takes jobs that are ready.
  virtual void submit(JobList ready) noexcept = 0;

  /// Whether the last job has joined a batch, which runs in order without a look
  /// ahead. Needs the producers' lock.
  [[nodiscard]] virtual bool batching() const noexcept { return false; }

  /// Runs jobs on the calling thread until `predicate` is reached, or it is better off asleep.
  virtual void help(WaitPredicate& /*predicate*/) noexcept {}
  /// Runs a ready job on the waiting caller if that is allowed, and otherwise submits it.
  virtual void run_or_submit(Job& job, WaitPredicate& /*predicate*/) noexcept {
    submit(JobList(job));
  }
  /// Calls `work`, which runs another executor's job, when the schedule allows one more body.
  virtual void run_beside(FunctionRef<void()> work) noexcept { work(); }
  /// Whether bodies like this job's have taken less than a sleep and a wake-up do.
  [[nodiscard]] virtual bool is_short(const Job& /*job*/) const noexcept { return true; }
  /// Whether several threads run this device's jobs.
  [[nodiscard]] virtual bool is_parallel(unsigned /*cpu*/) const noexcept { return false; }
  /// Has one of a parallel device's threads run `work`, in an `IsolatedRegion`.
  virtual void start(unsigned /*cpu*/, OfferedWork& /*work*/) noexcept {}
  /// A job that it may hold has inherited a priority. Needs the producers' lock, and a `flush`.
  virtual void expedite(Job& /*job*/) noexcept {}

  /// Whether a thread may be running a job, or be on its way to one.
  [[nodiscard]] virtual bool busy() noexcept = 0;
  /// Whether it runs jobs in parallel, and as many as it may.
  [[nodiscard]] virtual bool saturated() noexcept { return false; }
  /// How many values `Context::worker` may have.
  [[nodiscard]] virtual int workers() const noexcept { return 1; }
  virtual void add_stats(EngineStats& stats) noexcept = 0;

  /// Asks again for threads that the system refused, and returns whether any is still lacking. If
  /// the caller will `stand_in`, it then does that thread's work.
  virtual bool retry_threads(bool /*stand_in*/) noexcept { return false; }
  /// Ends its threads, but for those in a blocking region. No job that can run may be left.
  virtual void stop() noexcept = 0;
  /// In the child of a `fork`, makes it harmless to a thread that was in it. It cannot be
  /// destroyed.
  virtual void reset_after_fork() noexcept {}

  /// While it lives, the calling thread does not count against the limit of the executor whose job
  /// it is running, if there is one. An arena has fixed slots, so there it still counts.
  class BlockingRegion {
   public:
    BlockingRegion() noexcept : executor_(std::exchange(current, nullptr)) {
      if (executor_ != nullptr) executor_->begin_blocking();
    }
    BlockingRegion(const BlockingRegion&) = delete;
    BlockingRegion& operator=(const BlockingRegion&) = delete;
    ~BlockingRegion() {
      if (executor_ != nullptr) executor_->end_blocking();
      current = executor_;
    }

   private:
    Executor* executor_;
  };

  /// A blocking region in which the calling thread sleeps until `executor` has done some work.
  class Sleeper {
   public:
    explicit Sleeper(Executor& executor) noexcept : executor_(executor) {
      executor_.count_sleepers(1);
    }
    Sleeper(const Sleeper&) = delete;
    Sleeper& operator=(const Sleeper&) = delete;
    ~Sleeper() { executor_.count_sleepers(-1); }

   private:
    Executor& executor_;
    BlockingRegion blocking_;
  };

 protected:
  virtual void begin_blocking() noexcept {}
  virtual void end_blocking() noexcept {}
  virtual void count_sleepers(int /*change*/) noexcept {}

  /// The executor whose jobs the calling thread is running.
  static inline constinit thread_local Executor* current = nullptr;
  friend class IsolatedRegion;
};

}  // namespace plait::detail
