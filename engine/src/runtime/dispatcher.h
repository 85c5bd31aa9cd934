#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "base/event_count.h"
#include "base/gil.h"
#include "deps/failure_log.h"
#include "deps/tracker.h"
#include "platform/settings.h"
#include "runtime/host.h"
#include "runtime/main_thread.h"
#include "runtime/stage.h"
#include "sched/queue_executor.h"

namespace plait::detail {

/// A compute stream and a copy stream for each CUDA device.
inline constexpr unsigned max_streams = 2 * Device::max_cudas;
[[nodiscard]] inline unsigned stream_of(const Operation& op) noexcept {
  return 2U * static_cast<unsigned>(op.device - Device::max_cpus) + (op.lane == Lane::copy ? 1 : 0);
}

/// Runs operations that are more than one call of their body, such as graphs' runs and work on
/// streams.
class OperationDriver {
 public:
  /// Called at the turn of `op`. Returns the jobs of the calling executor that have become ready.
  virtual JobList drive(Operation& op, RunContext& context) noexcept = 0;

 protected:
  ~OperationDriver() = default;
};

/// Joins the tracker to the executors: it gives each operation an executor, runs it when that says
/// so, and passes on what its end has made ready.
class Dispatcher final : public Runner {
 public:
  /// A route is the index of an executor. The lanes' come first, and the direct one. Then each
  /// stream has one that launches its operations and one that finishes them, since a driver call
  /// may block.
  static constexpr unsigned direct_route = 4, launch_routes = 5,
                            finish_routes = launch_routes + max_streams,
                            routes = finish_routes + max_streams;

  Dispatcher(Runtime& runtime, const Settings& settings, const Host& host,
             const Atomic<Stage>& stage, DependencyTracker& tracker, FailureLog& failures);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  ~Dispatcher();

  [[nodiscard]] Runtime& runtime() const noexcept { return runtime_; }

  /// Chooses the executor of a described operation, and makes what that needs.
  void route(const OrderLock&, Operation& op, const Request& request) PLAIT_ORDERED {
    op.cpu = 0;
    op.route = request.direct && settings_.schedule != Schedule::serial ? direct_route : 0;
    const PushOptions& options = request.options;
    if (options.device != Device() || options.lane != Lane::compute) route_elsewhere(op);
  }
  /// Gives a committed operation to its executor. Returns whether that must then be flushed.
  [[nodiscard]] bool append(const OrderLock& lock, Operation& op) noexcept PLAIT_ORDERED;
  [[nodiscard]] Executor& executor(unsigned route) const noexcept {
    return *executors_[route].load(std::memory_order_relaxed);
  }
  [[nodiscard]] Executor& executor_of(const Operation& op) const noexcept {
    return executor(op.route);
  }
  [[nodiscard]] Executor& compute() const noexcept { return executor(0); }
  /// The copy or the blocking lane.
  [[nodiscard]] QueueExecutor& lane(Lane which) const noexcept {
    return static_cast<QueueExecutor&>(executor(static_cast<unsigned>(which)));
  }
  [[nodiscard]] MainThread& main_thread() const noexcept {
    return static_cast<MainThread&>(executor(static_cast<unsigned>(Lane::main_thread)));
  }
  void for_each_executor(FunctionRef<void(Executor&)> visit) const;
  /// Whether a thread of any executor may be running a job.
  [[nodiscard]] bool busy() const noexcept;
  /// In the child of a `fork`, replaces the executors, whose threads are gone.
  void restart(const OrderLock& lock) PLAIT_ORDERED;

  Job* link(Job& job) noexcept override;
  JobList run(Job& job, RunContext& context) noexcept override;
  void prefetch(const Job& job) const noexcept override { operation_of(job).prefetch(); }
  void set_home(const Job& job, std::uint32_t home) const noexcept override;
  bool is_foreign(const Job& job, std::uint32_t home) const noexcept override;
  void on_enter(bool is_arena_thread) noexcept override { host_.guard_exit(is_arena_thread); }
  void on_idle() noexcept override;
  void on_thread_refused() noexcept override;

  // The steps of `run`. A step that returns jobs returns those of the calling executor that have
  // become ready. On a thread that no executor has called, the context is `outside()`, and none is
  // returned.
  [[nodiscard]] static RunContext outside() noexcept { return {nullptr, UINT_MAX}; }
  /// Why the body of `op`, whose turn it is, must not run, or null. It notes `op` as skipped.
  [[nodiscard]] FailurePtr reason_to_skip(Operation& op) noexcept;
  /// Why the body of `op` must not run, or null. It leaves `op` as it is.
  [[nodiscard]] FailurePtr find_reason_to_skip(const Operation& op) noexcept;
  static constexpr const char* why_abandoned =
      "the engine ended while it awaited an open completion or a lease";
  /// Whether the engine's end is failing all that is left.
  [[nodiscard]] bool abandoning() const noexcept {
    return stage_.load(std::memory_order_relaxed) >= Stage::abandoning;
  }
  void call_body(Operation& op);
  /// Calls the body with what its lane provides, and times it if the executor asks.
  void call_body(Operation& op, RunContext& context) {
    if (op.lane != Lane::compute) [[unlikely]]
      return call_on_other_lane(op);
    if (context.timed) [[unlikely]]
      return call_timed(op, context);
    call_body(op);
  }
  /// Ends an operation whose body has run or been skipped.
  JobList complete(Operation& op, FailurePtr failure, const RunContext& context) noexcept;
  JobList complete_async(Operation& op, const RunContext& context) noexcept;
  /// Ends `op` without a look at its closure or its variables. A `kept` record is not reused.
  JobList release_successors(Operation& op, const RunContext& context, bool kept = false) noexcept;
  /// Gives ready operations to their executors.
  JobList distribute(JobList ready, const RunContext& context = outside()) const noexcept;

  /// Has a pending operation run as early as one of this priority would. Returns whether that is
  /// earlier than before. The compute executor must be flushed.
  bool expedite(const OrderLock& lock, Operation& op, int priority) noexcept PLAIT_ORDERED;

  /// Sleeps on `event`, for every thread that waits for operations. The main thread runs its lane's
  /// work instead, and returns whether it has.
  bool sleep(EventCount& event, EventCount::Key key, Clock::duration at_most) noexcept;
  /// Sleeps until `target` has ended, for `at_most`, or less. Returns whether it ran main-thread
  /// work.
  bool await(OpRef target, Clock::duration at_most) noexcept;
  /// Returns false unless `still_needed()`. Otherwise sleeps until at most `count` more operations
  /// have ended. If `count` is 1, it also wakes when an operation comes to wait for something else.
  bool await_progress(std::uint64_t count, Clock::duration at_most,
                      FunctionRef<bool()> still_needed);
  /// Counts operations that have ended; or none, if one has come to wait.
  void note_progress(const RunContext& context = outside(), std::uint64_t ends = 0) noexcept {
    if ((tracker_.count_finished(context.slot, ends) & progress_mask_.load()) != 0) return;
    progress_mask_.store(nobody_waits);
    progress_.notify();
  }
  /// Has every executor ask again for threads that the system refused, and returns whether any is
  /// still lacking. Each thread that sleeps until work ends must call this now and then.
  bool retry_threads(bool stand_in) noexcept;

 private:
  static constexpr std::uint64_t nobody_waits = UINT64_MAX;

  [[nodiscard]] std::unique_ptr<Executor> make_executor(unsigned route);
  void route_elsewhere(Operation& op) PLAIT_ORDERED;
  [[nodiscard]] JobList drive(Operation& op, RunContext& context) noexcept;
  void call_on_other_lane(Operation& op);
  void call_timed(Operation& op, RunContext& context);

  Runtime& runtime_;
  const Settings& settings_;
  const Host& host_;
  const Atomic<Stage>& stage_;
  DependencyTracker& tracker_;
  FailureLog& failures_;
  std::array<std::atomic<Executor*>, routes> executors_{};  ///< Owned.
  bool is_parallel_ = false;  ///< Whether the compute executor is a `ParallelExecutor`.
  Atomic<bool> threads_refused_ = false;

  /// `progress_` is notified when a stripe's count of ends has none of these bits.
  Atomic<std::uint64_t> progress_mask_ = nobody_waits;
  alignas(cache_padding) EventCount progress_;
};

/// Leaks what cannot be destroyed in the child of a `fork`, where a leak checker can still reach
/// it.
void leak(const void* object);

/// Destroys the closure of `op` and what it kept.
void destroy_attachments(Operation& op) noexcept;
void destroy_kept(Operation& op) noexcept;

}  // namespace plait::detail
