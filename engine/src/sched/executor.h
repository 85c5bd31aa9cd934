#pragma once

// An executor decides which thread runs which task, and when. What a task does, and what it waits
// for, are known only to its runner.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "base/spin.h"
#include "plait/engine/function_ref.h"
#include "plait/engine/stats.h"
#include "sched/openings.h"
#include "sched/task.h"

namespace plait::detail {

class Executor;

/// A count that one thread at a time raises, and any may read.
class Counter {
 public:
  void add(std::uint64_t amount = 1) noexcept {
    value_.store(value() + amount, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t value() const noexcept {
    return value_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

/// What an executor and a runner tell each other about the running of one task.
struct RunContext {
  Executor* executor;
  /// A small number that no other running task has, or else a large one.
  unsigned slot = UINT_MAX;
  bool timed = false;
  Clock::duration body_time{};  ///< Set by the runner, if `timed`.
  std::uint64_t batched = 0;    ///< Raised by the runner for any further tasks that it ran.
};

class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// Returns null if `task` is ready. Otherwise the runner keeps it until it is, and returns one
  /// that it waits for.
  [[nodiscard]] virtual Task* link(Task& task) noexcept = 0;
  /// Returns the tasks of the calling executor that this one has made ready, oldest first.
  virtual TaskList run(Task& task, RunContext& context) noexcept = 0;
  /// It may be asked to run `task` soon, or that may be gone.
  virtual void prefetch(const Task& /*task*/) const noexcept {}

  /// Calls `work`, in which a thread that has only pushed waits for a slot and runs tasks.
  virtual void with_pusher(FunctionRef<void()> work) noexcept { work(); }
  /// The calling thread is about to run tasks.
  virtual void on_enter(bool /*is_tbb_worker*/) noexcept {}
  /// One of the executor's threads has had nothing to do for a while.
  virtual void on_idle() noexcept {}
  /// The system gave no thread. From now on somebody must call `retry_threads`.
  virtual void on_thread_refused() noexcept {}
};

/// Why a thread of the program runs tasks.
class Goal {
 public:
  enum class Kind : std::uint8_t {
    some,      ///< It waits for particular tasks.
    any,       ///< Nearly any task brings it closer.
    insistent  ///< Likewise, and it may be one thread more than the limit.
  };

  explicit Goal(Kind of_kind) noexcept : kind(of_kind) {}
  Goal(const Goal&) = delete;
  Goal& operator=(const Goal&) = delete;
  virtual ~Goal() = default;

  /// Called before `wants`, when there is first something to choose from.
  virtual void prepare() noexcept {}
  /// It is called under the executor's locks, so it must take none.
  [[nodiscard]] virtual bool wants(const Task& task) noexcept = 0;
  /// It is called after each task, and then must be cheap; and while the thread is `idle`.
  [[nodiscard]] virtual bool reached(bool idle) noexcept = 0;

  const Kind kind;
};

using LoopPiece = FunctionRef<void(std::int64_t, std::int64_t)>;

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Call before any task names this queue. Needs the producers' lock.
  virtual void require_queue(unsigned /*queue*/) {}
  /// Takes a task that may not be ready. Callers hold one lock, the *producers' lock*. If it
  /// returns true, the thread must then `flush`.
  [[nodiscard]] virtual bool append(Task& task) noexcept = 0;
  /// Only if it `may_run`, and so holds no lock, can the calling thread be made to run tasks.
  virtual void flush(bool may_run) noexcept = 0;
  /// Takes tasks that are ready.
  virtual void submit(TaskList ready) noexcept = 0;

  /// Runs tasks on the calling thread until `goal` is reached, or it is better off asleep.
  virtual void help(Goal& /*goal*/) noexcept {}
  /// A task that it may hold has inherited a priority. It is as `append` with the producers' lock.
  virtual void expedite(Task& /*task*/) noexcept {}
  /// As `Context::parallel_for`, for the running task `owner`.
  virtual void parallel_for(const Task& /*owner*/, std::int64_t count, std::int64_t grain,
                            LoopPiece piece) {
    for (std::int64_t begin = 0, end = 0; begin < count; begin = end)
      piece(begin, end = begin + std::min(grain, count - begin));
  }
  /// As those of `Openings`. An executor with one thread has no guests to send.
  virtual void offer(Opening& /*opening*/) noexcept {}
  virtual void close(Opening& /*opening*/) noexcept {}

  /// The slot in which the calling thread runs compute tasks, or else a large number.
  [[nodiscard]] static unsigned own_slot() noexcept { return current_slot; }

  /// Whether it would find a better order if it held more tasks.
  [[nodiscard]] virtual bool looks_ahead() const noexcept { return false; }
  /// Whether a task may be running.
  [[nodiscard]] virtual bool busy() noexcept = 0;
  /// Whether it runs tasks in parallel, and as many as it may.
  [[nodiscard]] virtual bool saturated() noexcept { return false; }
  virtual void add_stats(EngineStats& stats) noexcept = 0;

  /// Asks again for threads that the system refused, and returns whether any is still lacking. If
  /// the caller will `stand_in`, it then does that thread's work.
  virtual bool retry_threads(bool stand_in) noexcept = 0;
  /// Ends its threads, but for those that are absent. No task that can run may be left.
  virtual void stop() noexcept = 0;
  /// In the child of a `fork`, makes it harmless to a thread that was in it. It cannot be
  /// destroyed.
  virtual void disown() noexcept = 0;

  /// While it lives, the calling thread does not count against the limit of the executor whose task
  /// it is running, if there is one.
  class Absence {
   public:
    Absence() noexcept : executor_(std::exchange(current, nullptr)) {
      if (executor_ != nullptr) executor_->lend_slot();
    }
    Absence(const Absence&) = delete;
    Absence& operator=(const Absence&) = delete;
    ~Absence() {
      if (executor_ != nullptr) executor_->reclaim_slot();
      current = executor_;
    }

   private:
    Executor* executor_;
  };

  /// While it lives, the calling thread sleeps until `executor` has done some work, so a worker may
  /// have its core.
  class Sleep {
   public:
    explicit Sleep(Executor& executor) noexcept : executor_(executor) {
      executor_.count_sleepers(1);
    }
    Sleep(const Sleep&) = delete;
    Sleep& operator=(const Sleep&) = delete;
    ~Sleep() { executor_.count_sleepers(-1); }

   private:
    Executor& executor_;
    Absence absence_;
  };

 protected:
  virtual void lend_slot() noexcept = 0;
  virtual void reclaim_slot() noexcept = 0;
  virtual void count_sleepers(int /*change*/) noexcept {}

  /// The executor whose tasks the calling thread is running.
  static inline constinit thread_local Executor* current = nullptr;
  static inline constinit thread_local unsigned current_slot = UINT_MAX;
  friend class Worker;
};

}  // namespace plait::detail
