#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

#include "crew.h"
#include "failures.h"
#include "flow.h"
#include "interpreter.h"
#include "keeper.h"
#include "loops.h"
#include "operation.h"
#include "plait/engine.h"
#include "queue.h"
#include "records.h"
#include "settings.h"
#include "side_lane.h"
#include "spin.h"
#include "streams.h"
#include "this_thread.h"
#include "tracer.h"
#include "turns.h"
#include "variable.h"

namespace plait::detail {

class Wait;

/// The private parts of the public types.
struct Internals {
  static Core& core(const Engine& engine) noexcept { return *engine.core_; }
  static Engine view(Core* core) noexcept { return {nullptr, core}; }
  static Variable* variable(const Var& var) noexcept { return var.state_; }
  static Variable* variable(const Access& access) noexcept { return access.var_; }
  static Var make_var(Engine& engine, std::unique_ptr<Resource> resource) {
    return engine.make_var({}, std::move(resource));
  }
  static Var adopt(Variable* state) noexcept {
    Var var;
    var.state_ = state;
    return var;
  }
  static Context context(Core& core, Operation& op) noexcept { return {core, op}; }
  static Core& core(const Context& context) noexcept { return *context.core_; }
  static Operation& operation(const Context& context) noexcept { return *context.op_; }
  /// A `Completion` or a `Lease`.
  template <class Token>
  static Token token(std::shared_ptr<Core> core, Operation& op) noexcept {
    Token token;
    token.core_ = std::move(core);
    token.op_ = &op;
    return token;
  }
  static Trace trace(std::shared_ptr<const Timeline> timeline) noexcept {
    return Trace(std::move(timeline));
  }
};

/// What a push asks for.
struct Request {
  AccessList accesses;
  Body body;
  const PushOptions& options;
  std::source_location site;
  OpKind kind = OpKind::body;
  Recording* recording = nullptr;
};

/// A lease that may still be held.
struct Holding {
  Ref lease;
  std::uint64_t thread;
};

/// An engine's state. Variables, completions and leases share it, so it may outlive the `Engine`.
struct Core : std::enable_shared_from_this<Core> {
  /// With this many operations pending, a pusher helps to run them.
  static constexpr std::uint64_t window = 1024;

  explicit Core(const EngineOptions& options);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  using OrderLock = std::unique_lock<SpinLock>;

  // push.cpp: an operation joins the order. Those from `describe` on need the order lock.
  void push(const Request& request);
  /// Puts a lease in the order, without waiting for its turn. Needs the order lock.
  [[nodiscard]] Operation& push_lease(const Request& request);
  /// Turns a lease that has not been granted into an operation that does nothing.
  void withdraw(Operation& lease) noexcept;
  /// Call when the last handle has gone.
  void retire(Variable& var) noexcept;
  /// Throws `Error`, starting with `caller`, for an empty or foreign variable.
  void check(AccessList accesses, std::string_view caller) const;
  /// Also throws for bad options, and makes the stream that they ask for.
  void check(const Request& request, std::string_view caller);
  /// Fills in a record from a request, but for its closure and its place in the order.
  void describe(Operation& op, const Request& request, Pool& pool);
  /// Lists what `op` comes after. If it throws, or `commit` does not follow, nothing has changed.
  void order_after(Operation& op);
  void commit(Operation& op) noexcept;
  /// Makes a described record pending.
  void open(Operation& op, std::uint64_t seq) const noexcept;
  void enqueue(Operation& op) noexcept;
  [[nodiscard]] Operation& take_record() {
    return records.take([&] { return pending(); });
  }

  // run_ahead.cpp: how far pushes may get ahead of the work.
  /// Helps, sleeps or throws, until the push may go on. It may unlock meanwhile.
  void admit(OrderLock& lock);
  void hold_back(FunctionRef<bool(double)> over, std::int64_t batch);

  // run.cpp: an operation is taken, run and ended.
  /// Finds a ready compute operation, starting at the cursor's device, and moves the cursor there.
  /// Unless it may `look`, it leaves alone the cache lines that pushers write.
  [[nodiscard]] Operation* take(DeviceSet devices, Cursor& cursor, bool look = true) noexcept;
  /// Returns a compute operation that became ready and should run next, or null.
  [[nodiscard]] Operation* run(Operation& op) noexcept;
  /// Why the body of `op`, whose turn it is, must not run, or null.
  [[nodiscard]] FailurePtr reason_to_skip(const Operation& op) noexcept;
  /// Queues a ready operation, if not null, for another thread.
  void hand_over(Operation* op) noexcept;
  /// Parks `op` or, if it is ready, queues it.
  void examine(Operation& op) noexcept;
  /// Ends an operation whose body has run or been skipped. Returns as `run` does.
  [[nodiscard]] Operation* conclude(Operation& op, FailurePtr failure) noexcept;
  [[nodiscard]] Operation* conclude_async(Operation& op) noexcept;
  /// Lets its dependants go, and leaves the record in state `as`. Returns as `run` does.
  [[nodiscard]] Operation* finish(Operation& op, std::uint64_t as = Operation::vacant) noexcept;
  /// Whether any compute work is queued, and on which device from `first` on.
  [[nodiscard]] bool find_work(unsigned first, unsigned& device) const noexcept;

  // graph.cpp
  /// Queues the next stretch of a graph's run, or ends the run. Returns as `run` does.
  [[nodiscard]] Operation* feed(Operation& run) noexcept;

  // life.cpp: the engine's start and end.
  /// Waits until no operation that is `wanted` can make progress without an outside act.
  void drain(FunctionRef<bool(const Operation&)> wanted) noexcept;
  /// Drains what has been pushed so far, and what that pushes.
  void drain_earlier() noexcept;
  void end() noexcept;
  /// Frees the records that a burst has left, if nothing is pending.
  void trim() noexcept;
  /// Makes the crew and the lanes, which start their threads on demand.
  void hire();

  /// Reads what has finished first, so it is never too low, and 0 means that all had ended.
  [[nodiscard]] std::uint64_t pending() const noexcept {
    const std::uint64_t finished = queues.finished();
    return pushed.load(std::memory_order_relaxed) - finished;
  }
  /// The origin of every operation that is pushed from outside after this is at least this number.
  [[nodiscard]] std::uint64_t barrier() noexcept {
    const std::lock_guard lock(order);
    return next_seq;
  }
  [[nodiscard]] Signal& signal_for(std::uint64_t seq) noexcept {
    return signals[seq % signals.size()];
  }

  // Rarely written.
  const Settings settings;
  const std::uint64_t id;
  Engine view = Internals::view(this);
  Queues queues;
  std::unique_ptr<Crew> crew;
  std::array<std::unique_ptr<SideLane>, 2> side_lanes;  ///< Copy and blocking.
  Atomic<bool> abandoning = false;  ///< The end has come to what awaits completions and leases.
  Atomic<std::int64_t> wake_pushers_in = 0;  ///< Operations to finish before `room` is notified.

  // Written under the order lock, which covers a whole push.
  alignas(apart) SpinLock order;
  Atomic<std::uint64_t> pushed = 0;
  Atomic<std::uint64_t> outside_pushes = 0;
  std::uint64_t admit_at = 0;  ///< When `pushed` gets here, a push must ask `admit`.
  std::uint64_t next_seq = 1;
  std::uint64_t marks = 0;
  Records records;
  Tracer tracer;
  std::vector<Wait*> waits;
  std::vector<Holding> leases;
  Variable* orphans = nullptr;  ///< Those whose release could not be pushed for lack of memory.
  bool forking = false;
  bool closing = false;  ///< Pushes from outside are refused.
  Atomic<bool> ended = false;
  struct Stall {
    double stretch = 1;
    Ref oldest = {};
    std::uint64_t pending = 0;
    Clock::time_point at;
  } stall;
  Flow flow;  ///< As pushers see it.

  Failures failures;
  alignas(apart) Turns turns;
  alignas(apart) Loops loops;
  alignas(apart) Signal room;
  std::array<Signal, 64> signals;
  SpinLock ending;
  Streams streams;
  Keeper keeper;
};

/// A body that does nothing.
[[nodiscard]] Body no_body() noexcept;

/// Gives up one of the `owners` of `var`. The last one releases and frees it.
void disown(Variable& var) noexcept;

/// Destroys the closure of `op` and what it kept.
void destroy_belongings(Operation& op) noexcept;

/// Frees what an abandoned operation still holds, once it has fired.
void clear_away(Core& core, Operation& op) noexcept;

}  // namespace plait::detail
