#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/internals.h"
#include "base/ref_count.h"
#include "deps/declared_order.h"
#include "deps/wait_graph.h"
#include "runtime/backpressure.h"
#include "runtime/coroutines.h"
#include "runtime/deferrals.h"
#include "runtime/dispatcher.h"
#include "runtime/reductions.h"
#include "runtime/streams.h"
#include "trace/recorder.h"
#include "trace/trace_file.h"

namespace plait::detail {

/// An engine's parts, and its life. Variables, completions and leases share it, so it may outlive
/// the `Engine`.
class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  Runtime(const EngineOptions& options, const Host& host);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() {
    tsan::acquire(this);
    host_.forget(*this);
  }

  [[nodiscard]] const Settings& settings() const noexcept { return settings_; }
  [[nodiscard]] const Host& host() const noexcept { return host_; }
  [[nodiscard]] bool ended() const noexcept { return stage_.load() == Stage::ended; }
  [[nodiscard]] int workers() const noexcept { return workers_; }
  [[nodiscard]] Engine& view() noexcept { return view_; }
  [[nodiscard]] RefCount& references() noexcept { return references_; }
  [[nodiscard]] DependencyTracker& tracker() noexcept { return tracker_; }
  [[nodiscard]] WaitGraph& waits() noexcept { return waits_; }
  [[nodiscard]] FailureLog& failures() noexcept { return failures_; }
  [[nodiscard]] Dispatcher& dispatcher() noexcept { return dispatcher_; }
  [[nodiscard]] Backpressure& backpressure() noexcept { return backpressure_; }
  [[nodiscard]] Streams& streams() noexcept { return streams_; }
  [[nodiscard]] Reductions& reductions() noexcept { return reductions_; }
  [[nodiscard]] Deferrals& deferrals() noexcept { return deferrals_; }
  [[nodiscard]] Coroutines& coroutines() noexcept { return coroutines_; }
  [[nodiscard]] Awaits& awaits() noexcept { return awaits_; }
  [[nodiscard]] Recorder& recorder() noexcept { return recorder_; }

  // push.cpp

  /// Throws `Error`, starting with `caller`, for an empty or foreign variable or a bad mode.
  void check(AccessList accesses, std::string_view caller) const;
  /// Checks accesses that are about to be pushed. It also ends the ownership of any body that made
  /// their variables, and so may wait for an operator in that body.
  void prepare_push(AccessList accesses, std::string_view caller) const;
  /// Prepares the request's accesses, and throws `Error` for bad options.
  void prepare_push(const Request& request, std::string_view caller) const;
  void push(const Request& request);
  /// Fills in a record, but for its closure. Its lists spill into `pool`, if not null.
  void describe(const OrderLock& lock, Operation& op, const Request& request,
                SpillPool* pool = nullptr) PLAIT_ORDERED;
  /// Whether a push from outside would go ahead.
  [[nodiscard]] bool accepts_pushes(const OrderLock&) const noexcept PLAIT_ORDERED {
    return stage_.load(std::memory_order_relaxed) == Stage::open && forking_thread_ == 0;
  }
  /// Orders an operation without backpressure, and gives it to no executor: the caller must run or
  /// append it. To copy its closure must not throw.
  [[nodiscard]] Operation& push_own(OrderLock& lock, const Request& request) PLAIT_ORDERED;
  /// Whether the access would have to wait, for an operation or for deferred work.
  [[nodiscard]] bool must_wait(const OrderLock& lock, const Access& access) noexcept PLAIT_ORDERED {
    return Deferrals::conflicts(access) != 0 || tracker_.must_wait(lock, access);
  }
  /// Whether the caller may make an access to a whole variable under the lock, with no operation:
  /// the variable is healthy, and an operation that was pushed now would not wait.
  [[nodiscard]] bool is_ready(const OrderLock& lock, const Access& access) noexcept PLAIT_ORDERED {
    const bool is_open =
        access.mode() == Mode::read ? !dispatcher_.abandoning() : accepts_pushes(lock);
    return is_open && !must_wait(lock, access) && !Internals::variable(access)->failure;
  }
  /// Divides `var` in push order, and holds the partition. Returns null if a different one is held.
  [[nodiscard]] Parts* divide(Variable& var, std::unique_ptr<Partition> partition);
  /// Turns a lease that has not been granted into an operation that does nothing.
  void withdraw(Operation& lease) noexcept;
  /// Pushes an operation that does nothing, and so heals what it overwrites.
  void clear_failures(AccessList accesses, std::source_location site);
  /// Call when the last handle has gone.
  void retire(Variable& var) noexcept;

  // runtime.cpp

  /// `start_trace` throws `Error` if its trace is running, and `stop_trace` if none is.
  void start_trace(const TraceOptions& options);
  [[nodiscard]] Timeline stop_trace(Recorder::Kind kind);
  /// Waits until what has been pushed so far, and what that pushes, cannot get on without an
  /// outside act.
  void drain_earlier() noexcept;
  /// Frees what a burst has left, if the engine is idle.
  void trim() noexcept;
  void print_unreported();
  void end() noexcept;

  // fork.cpp, in the order of their calls.

  /// Holds back other threads' pushes from outside, or lets them go on.
  void hold_pushes(bool hold) noexcept;
  /// Waits for the compute work that can run.
  void drain_for_fork() noexcept;
  void lock_for_fork() noexcept PLAIT_UNCHECKED;
  /// In the child, it fails what was pending on other threads, and starts afresh. Failures that
  /// this displaces go to `displaced`, to be destroyed when no lock is held.
  void unlock_after_fork(bool in_child,
                         std::vector<FailurePtr>& displaced) noexcept PLAIT_UNCHECKED;

  /// Held while a graph is sealed, and across a `fork`, so that no child finds one half sealed.
  Mutex sealing;

 private:
  void check(const Access& access, std::size_t index, std::string_view caller) const;
  Operation& commit(const OrderLock& lock, DependencyTracker::Draft& draft,
                    const Request& request) noexcept PLAIT_ORDERED;
  void revoke(Variable& var, Mode mode) const noexcept;
  [[nodiscard]] bool push_boxed(const Request& request);
  void require_open(OrderLock& lock) PLAIT_ORDERED;
  void order(OrderLock& lock, Operation& op, const Request& request) PLAIT_ORDERED;
  [[nodiscard]] bool push_internal(const OrderLock& lock, Variable& var, const Request& request,
                                   Mode mode = Mode::write) PLAIT_ORDERED;
  void expedite_predecessors(const OrderLock& lock, const Operation& op, int priority,
                             std::size_t& budget) noexcept PLAIT_ORDERED;

  void drain(FunctionRef<bool(const Operation&)> wanted,
             Clock::time_point changes_at = Clock::time_point::max()) noexcept;
  [[nodiscard]] bool abandon_open_operations() noexcept;
  void shut_down() noexcept;
  void restart_in_child(OrderLock& lock, std::vector<FailurePtr>& displaced) PLAIT_ORDERED;

  const Settings settings_;
  const Host& host_;
  Engine view_ = Internals::view(this);
  Atomic<Stage> stage_ = Stage::open;  ///< Written under the order lock.
  Atomic<bool> ending_ = false;        ///< A thread is in `end`.
  EventCount released_;                ///< Notified when `end` or a `fork` is over.
  std::uint64_t forked_at_ = 0;        ///< In the child of a `fork`, the first number since.
  std::optional<TraceFile> trace_file_;

  DependencyTracker tracker_;
  FailureLog failures_;
  Dispatcher dispatcher_;
  const int workers_ = dispatcher_.compute().workers();
  Streams streams_;
  Reductions reductions_{*this};
  Coroutines coroutines_{*this};
  Awaits awaits_{*this};
  RefCount references_;

  alignas(cache_padding) Backpressure backpressure_;
  Recorder recorder_;
  Deferrals deferrals_{*this};
  WaitGraph waits_{tracker_};
  std::uint64_t pushed_when_idle_ PLAIT_GUARDED_BY(order_lock) = 0;  ///< At the last `trim`.
  std::uint64_t forking_thread_ PLAIT_GUARDED_BY(order_lock) = 0;
  /// Variables whose release could not be pushed for lack of memory.
  Variable* unreleased_ PLAIT_GUARDED_BY(order_lock) = nullptr;
};

// lifetime.cpp

/// Gives up one of the `owners` of `var`. The last one releases and frees it.
void release_owner(Variable& var) noexcept;
/// Gives up one owner of each variable in a list.
void release_owners(Variable* list) noexcept;
/// Spends the completion or the lease of `op`, or wakes its coroutine.
void fire(std::shared_ptr<Runtime> runtime, Operation& op) noexcept;
/// Frees what an abandoned operation still holds, once it has fired.
void free_abandoned(Runtime& runtime, Operation& op) noexcept;

}  // namespace plait::detail
