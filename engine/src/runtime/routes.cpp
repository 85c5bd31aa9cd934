// Which executor runs an operation.

#include <vector>

#include "base/text.h"
#include "platform/thread.h"
#include "runtime/check_executor.h"
#include "runtime/runtime.h"
#include "sched/parallel_executor.h"
#include "sched/serial_executor.h"

namespace plait::detail {

Dispatcher::Dispatcher(Runtime& runtime, const Settings& settings, const Host& host,
                       const Atomic<Stage>& stage, DependencyTracker& tracker, FailureLog& failures)
    : runtime_(runtime),
      settings_(settings),
      host_(host),
      stage_(stage),
      tracker_(tracker),
      failures_(failures) {
  std::array<std::unique_ptr<Executor>, launch_routes> lanes;
  for (unsigned route = 0; route != lanes.size(); ++route) lanes[route] = make_executor(route);
  for (unsigned route = 0; route != lanes.size(); ++route)
    executors_[route] = lanes[route].release();
}

Dispatcher::~Dispatcher() {
  for (const std::atomic<Executor*>& executor : executors_) delete executor.load();
}

std::unique_ptr<Executor> Dispatcher::make_executor(unsigned route) {
  const auto plain = [&](const char* name, int limit) {
    return std::make_unique<QueueExecutor>(settings_, *this, name, limit);
  };
  if (route >= finish_routes) return plain("plait-finish", 1);
  if (route >= launch_routes) return plain("plait-launch", 1);
  if (route == direct_route) return std::make_unique<DirectExecutor>(settings_, *this);
  if (static_cast<Lane>(route) == Lane::main_thread)
    return std::make_unique<MainThread>(settings_, tracker_, *this);
  if (static_cast<Lane>(route) == Lane::copy) return plain("plait-copy", 2);
  if (static_cast<Lane>(route) == Lane::blocking)
    return plain("plait-blocking", settings_.blocking_threads);
  is_parallel_ = false;
  if (settings_.checks) return std::make_unique<CheckExecutor>(settings_, *this);
  if (settings_.schedule != Schedule::parallel || !host_.has_tbb())
    return std::make_unique<SerialExecutor>(settings_, *this, host_.has_tbb());
  try {
    auto parallel = std::make_unique<ParallelExecutor>(settings_, *this, tracker_.lock());
    is_parallel_ = true;
    return parallel;
  } catch (const Error& refusal) {
    warn(std::string(refusal.what()) + ", so this engine computes on one thread");
    return std::make_unique<SerialExecutor>(settings_, *this, true);
  }
}

[[gnu::noinline]] void Dispatcher::route_elsewhere(Operation& op) {
  const bool on_cpu = op.device < Device::max_cpus;
  op.cpu = on_cpu ? op.device : 0;
  op.route = static_cast<std::uint8_t>(op.lane);
  if (op.lane == Lane::main_thread) return compute().require_cpu(op.cpu);
  if (on_cpu && op.lane != Lane::compute) op.signals = signal_mask();
  if (!on_cpu) {
    op.route = static_cast<std::uint8_t>(launch_routes + stream_of(op));
    for (const unsigned route : {launch_routes + stream_of(op), finish_routes + stream_of(op)}) {
      if (executors_[route] == nullptr) executors_[route] = make_executor(route).release();
    }
  }
  if (settings_.schedule == Schedule::serial) op.route = 0;
  compute().require_cpu(op.cpu);
}

bool Dispatcher::append(const OrderLock&, Operation& op) noexcept {
  // A direct call lets the usual executor's `append` be inlined into the push.
  if (op.route == 0 && is_parallel_) [[likely]]
    return static_cast<ParallelExecutor&>(compute()).append(op);
  return executor_of(op).append(op);
}

void Dispatcher::for_each_executor(FunctionRef<void(Executor&)> visit) const {
  for (const std::atomic<Executor*>& entry : executors_) {
    if (Executor* const executor = entry.load()) visit(*executor);
  }
}

bool Dispatcher::busy() const noexcept {
  bool found = false;
  for_each_executor([&](Executor& executor) { found = found || executor.busy(); });
  return found;
}

void Dispatcher::restart(const OrderLock&) {
  for (unsigned route = 0; route != routes; ++route) {
    if (executors_[route] == nullptr) continue;
    executors_[route].load()->reset_after_fork();
    leak(executors_[route].exchange(make_executor(route).release()));
  }
}

void leak(const void* object) {
  static auto* const kept = new std::vector<const void*>;
  kept->push_back(object);
}

bool Dispatcher::expedite(const OrderLock&, Operation& op, int priority) noexcept {
  // The other schedules have an order of their own.
  if (settings_.schedule != Schedule::parallel || op.kind == OpKind::run ||
      op.kind == OpKind::node || op.inherited.load(std::memory_order_relaxed) >= priority) {
    return false;
  }
  op.inherited.store(priority, std::memory_order_relaxed);
  executor_of(op).expedite(op);
  return true;
}

void Dispatcher::on_idle() noexcept { runtime_.trim(); }

void Dispatcher::on_thread_refused() noexcept {
  threads_refused_ = true;
  progress_.notify();
  for (EventCount& spot : parking_lot) spot.notify();
}

bool Dispatcher::retry_threads(bool stand_in) noexcept {
  if (!threads_refused_.load()) return false;
  bool lacking = false;
  for_each_executor([&](Executor& executor) {
    if (executor.retry_threads(stand_in)) lacking = true;
  });
  return lacking;
}

}  // namespace plait::detail
