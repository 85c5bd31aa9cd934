#include "runtime/replay.h"

#include <algorithm>

#include "base/tuning.h"

namespace plait::detail {

Replay::~Replay() {
  DependencyTracker& tracker = runtime_.tracker();
  OrderLock lock(tracker.lock());  // A walk may have found the last run pending.
  lock.unlock();
  JobList records = graph_.dismantle();
  lock.lock();
  for (; !records.empty(); lock.yield())
    tracker.give_back_node(lock, operation_of(*records.pop_front()));
  runtime_.backpressure().schedule_trim(lock);
}

void Replay::draft_node(const Request& request) {
  const OrderLock lock(runtime_.tracker().lock());
  if (runtime_.ended()) throw Error("Graph: the engine has ended");
  const auto take = [&]() PLAIT_UNCHECKED -> Operation& {
    return runtime_.tracker().take_node(lock);
  };
  runtime_.describe(lock, graph_.draft(take), request, &graph_.blocks());
}

void Replay::add(AccessList accesses, Body body, const PushOptions& options,
                 std::source_location site) {
  runtime_.prepare_push({accesses, body, options, site}, "Graph::add");
  // A recording may outlast a partition, so it names wholes.
  std::vector<Access> wholes(accesses.begin(), accesses.end());
  for (Access& access : wholes) {
    Variable& var = *Internals::variable(access);
    if (&whole_of(var) != &var) access = Internals::widened(access, whole_of(var));
  }
  if (graph_.sealed()) throw Error("Graph::add: the graph has run, so its recording is closed");
  const Body stored = tsan::must_tell() ? tsan::boxed(body) : body;
  draft_node({wholes, stored, options, site, OpKind::node, &graph_});
  graph_.add(stored);
}

void Replay::push_run(const Var& own, const Var& result, const std::stop_token& stop,
                      std::source_location site) {
  if (!graph_.sealed()) {
    const Guard guard(runtime_.sealing);
    const PushOptions last{.name = "(graph end)"};
    if (!graph_.sealed()) {
      draft_node({{}, no_body(), last, {}, OpKind::node, &graph_});
      graph_.seal(own);
    }
  }
  std::span<const Access> accesses = graph_.accesses();
  std::vector<Access> with_result;
  if (result) {
    with_result.assign(accesses.begin(), accesses.end());
    with_result.push_back(overwrites(result));
    accesses = with_result;
  }
  const PushOptions options{.name = "graph run", .stop = stop};
  runtime_.push({accesses, no_body(), options, site, OpKind::run, &graph_, this});
}

JobList Replay::drive(Operation& run, RunContext& context) noexcept {
  Dispatcher& dispatcher = runtime_.dispatcher();
  Executor& compute = dispatcher.compute();
  const std::span<Operation* const> nodes = graph_.nodes();
  if (fed_ == nodes.size()) {
    fed_ = 0;
    trace_start(run);
    return dispatcher.release_successors(run, context);
  }

  for (bool queued = false; !queued;) {
    OrderLock lock(runtime_.tracker().lock());
    bool flush = feed(lock, run);
    if (fed_ == nodes.size()) {
      run.predecessors.resize(0);
      run.predecessors.append(nodes.back());
      run.unchecked = 1;
    }
    // In a batch it queues behind its nodes, so that few are out at once and all are in cache.
    queued = fed_ == nodes.size() || compute.batching();
    if (queued) {
      run.phase.store(Phase::queued, std::memory_order_relaxed);
      if (dispatcher.append(lock, run)) flush = true;
    }
    if (!queued) lock.yield();
    lock.unlock();
    if (flush) compute.flush(false);
    // This may call the program, so it comes after the unlock.
    dispatcher.main_thread().flush(false);
  }
  return {};
}

bool Replay::feed(const OrderLock& lock, Operation& run) noexcept {
  Dispatcher& dispatcher = runtime_.dispatcher();
  if (fed_ == 0) graph_.begin_run(run);
  const std::span<Operation* const> nodes = graph_.nodes();
  const auto stretch = nodes.subspan(fed_, std::min(tuning::walk_stride, nodes.size() - fed_));
  for (Operation* node : stretch) {
    node->origin = run.origin;
    if (run.has(Operation::stoppable) && node != nodes.back()) node->traits |= Operation::stoppable;
    node->open(graph_.seq_of(fed_, run));
    ++fed_;
  }
  runtime_.recorder().on_graph_run(run, stretch);

  bool flush = false;
  for (Operation* node : stretch) {
    Executor& executor = dispatcher.executor_of(*node);
    if (!dispatcher.append(lock, *node)) continue;
    if (&executor == &dispatcher.compute()) {
      flush = true;
    } else if (node->lane != Lane::main_thread) {
      executor.flush(false);
    }
  }
  return flush;
}

}  // namespace plait::detail
