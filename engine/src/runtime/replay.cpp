#include "runtime/replay.h"

#include <algorithm>
#include <bit>

#include "base/tuning.h"

namespace plait::detail {
namespace {

/// Whether a batch that has run `nodes` in this time is still better off on one thread.
bool keeps_pace(std::size_t nodes, Clock::duration time) noexcept {
  return time < tuning::longest_poll_interval / 2 + 2 * tuning::tiny_body * nodes;
}

}  // namespace

Replay::~Replay() {
  const OrderLock lock(runtime_.tracker().lock());  // A walk may have found the last run pending.
}

CompiledGraph::Draft Replay::draft_node(const OrderLock& lock, const Request& request) {
  CompiledGraph::Draft node = graph_.draft();
  runtime_.describe(lock, *node, request, &graph_.blocks());
  return node;
}

void Replay::add(AccessList accesses, Body body, const PushOptions& options,
                 std::source_location site) {
  runtime_.claim({accesses, body, options, site}, "Graph::add");
  // A recording may outlast a partition, so it names wholes.
  std::vector<Access> wholes(accesses.begin(), accesses.end());
  for (Access& access : wholes) {
    Variable& var = *Internals::variable(access);
    if (&whole_of(var) != &var) access = Internals::widened(access, whole_of(var));
  }
  const Request request{wholes, body, options, site, OpKind::node, &graph_};
  OrderLock lock(runtime_.tracker().lock());
  if (graph_.sealed()) throw Error("Graph::add: the graph has run, so its recording is closed");
  CompiledGraph::Draft node = draft_node(lock, request);
  lock.unlock();
  graph_.add(std::move(node), body);
  if (plain_ && graph_.nodes().size() == 1 && options.device.is_cpu()) device_ = options.device;
  plain_ =
      plain_ && options.device == device_ && options.lane == Lane::compute && options.priority == 0;
}

void Replay::push_run(const Var& own, const Var& result, const std::stop_token& stop,
                      std::source_location site) {
  if (const OrderLock lock(runtime_.tracker().lock()); !graph_.sealed()) {
    const PushOptions last{.name = "(graph end)", .device = device_};
    const PushOptions batch{.name = "(graph batch)", .device = device_};
    graph_.seal(own, draft_node(lock, {{}, no_body(), last, {}, OpKind::node, &graph_}),
                draft_node(lock, {{}, no_body(), batch, {}, OpKind::node, &graph_, this}));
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

TaskList Replay::drive(Operation& op, RunContext& context) noexcept {
  if (op.kind == OpKind::node) return run_batch(op, context);
  if (step_ == Step::begin) return begin(op, context);
  if (step_ == Step::watch) return watch(op, context);
  if (step_ == Step::feed) return feed(op);
  step_ = Step::begin;
  trace_start(op);
  return runtime_.dispatcher().release_successors(op, context);
}

void Replay::open(Operation& node, std::uint64_t seq) const noexcept {
  node.origin = origin_;
  node.open(seq);
}

TaskList Replay::begin(Operation& run, const RunContext& context) noexcept {
  first_seq_ = run.seq - graph_.nodes().size();
  origin_ = run.origin;
  {
    const OrderLock lock(runtime_.tracker().lock());
    graph_.begin_run(run);
  }
  if (runtime_.settings().bodies_at_once() == 1) {
    open_from(0, run);
    return feed(run);
  }
  if (!plain_ || run.has(Operation::traced)) return link_from(0, run, context);
  step_ = Step::watch;
  batch_at_.store(not_started, std::memory_order_relaxed);
  taken_over_.store(false, std::memory_order_relaxed);
  Operation& batch = graph_.batch();
  open(batch, first_seq_);
  run.phase.store(Phase::queued, std::memory_order_relaxed);
  TaskList ready(batch);
  ready.push_back(run);
  return runtime_.dispatcher().distribute(ready, context);
}

TaskList Replay::run_batch(Operation& batch, RunContext& context) noexcept {
  Dispatcher& dispatcher = runtime_.dispatcher();
  const std::span<Operation* const> nodes = graph_.nodes();
  RunContext inner = Dispatcher::outside();
  std::size_t count = 0;
  if (std::size_t idle = not_started; batch_at_.compare_exchange_strong(idle, 0)) {
    Clock::time_point timed_at = Clock::now();
    for (std::size_t timed = 0; count != nodes.size() && !taken_over_.load();) {
      if (count + 4 < nodes.size()) nodes[count + 4]->prefetch();
      Operation& node = *nodes[count];
      open(node, first_seq_ + count);
      node.unchecked = 0;
      batch_at_.store(count++, std::memory_order_relaxed);
      (void)dispatcher.run(node, inner);
      if (!std::has_single_bit(count) && count % 128 != 0) continue;
      const Clock::time_point now = Clock::now();
      if (!keeps_pace(count - std::exchange(timed, count), now - std::exchange(timed_at, now)))
        break;
    }
  }
  context.batched += count;
  return dispatcher.release_successors(batch, context);
}

TaskList Replay::watch(Operation& run, const RunContext& context) noexcept {
  const Status& batch = graph_.batch().status;
  std::size_t at = batch_at_.load();
  if (batch.pending()) {
    const Clock::time_point end = Clock::now() + tuning::longest_poll_interval;
    while (batch.pending() && spin_until(Clock::now() + tuning::poll_interval) < end) {
    }
  }
  if (!batch.pending()) return link_from(batch_at_.load() + 1, run, context);

  const std::size_t before = std::exchange(at, batch_at_.load());
  if (at == not_started && batch_at_.compare_exchange_strong(at, 0))
    return link_from(0, run, context);
  // The batch sees the flag when this node ends, and begins no other.
  const auto take_over = [&] { taken_over_.store(true); };
  if (!keeps_pace(at - before, tuning::longest_poll_interval) &&
      graph_.nodes()[at]->status.inspect_if_before(first_seq_ + at + 1, take_over)) {
    return link_from(at + 1, run, context);
  }
  run.phase.store(Phase::queued, std::memory_order_relaxed);
  return runtime_.dispatcher().distribute(TaskList(run));  // Behind other work.
}

/// Makes the nodes from `first` on pending.
void Replay::open_from(std::size_t first, Operation& run) noexcept {
  const OrderLock lock(runtime_.tracker().lock());
  const std::span<Operation* const> nodes = graph_.nodes().subspan(first);
  for (std::uint64_t seq = first_seq_ + first; Operation * node : nodes) open(*node, seq++);
  runtime_.recorder().on_graph_run(run, nodes);
  fed_ = first;
}

/// Once it is linked, `run` comes back when all of the graph has ended.
void Replay::await_end(Operation& run) noexcept {
  run.predecessors.resize(0);
  run.predecessors.append(&graph_.batch());
  run.predecessors.append(graph_.nodes().back());
  run.unchecked = run.predecessors.size();
  step_ = Step::end;
}

/// Other threads can start on the first nodes while this one links the rest.
TaskList Replay::link_from(std::size_t first, Operation& run, const RunContext& context) noexcept {
  DependencyTracker& tracker = runtime_.tracker();
  Dispatcher& dispatcher = runtime_.dispatcher();
  open_from(first, run);
  const std::span<Operation* const> nodes = graph_.nodes().subspan(first);
  TaskList ready;
  for (Operation* root : nodes.empty() ? nodes : graph_.roots()) {
    if (root->seq >= first_seq_ + first) ready.push_back(*root);
  }
  for (Operation* node : nodes) {
    if (!ready.empty()) (void)dispatcher.distribute(std::exchange(ready, {}));
    if (!node->predecessors.empty() && tracker.link(*node) == nullptr) ready.push_back(*node);
  }
  {
    const OrderLock lock(tracker.lock());
    await_end(run);
  }
  run.phase.store(Phase::queued, std::memory_order_relaxed);
  if (tracker.link(run) == nullptr) ready.push_back(run);
  return dispatcher.distribute(ready, context);
}

/// With one thread, a program can see the order. There a stretch of nodes joins the end of the
/// queue, as if pushed, and then the run behind them.
TaskList Replay::feed(Operation& run) noexcept {
  constexpr std::size_t stretch = 256;
  Dispatcher& dispatcher = runtime_.dispatcher();
  const OrderLock lock(runtime_.tracker().lock());
  const auto append = [&](Operation& op) PLAIT_ORDERED {
    Executor& executor = dispatcher.executor_of(op);
    if (dispatcher.append(lock, op)) executor.flush(false);
  };
  const std::span<Operation* const> nodes = graph_.nodes();
  for (const std::size_t end = std::min(nodes.size(), fed_ + stretch); fed_ != end;)
    append(*nodes[fed_++]);
  step_ = Step::feed;
  if (fed_ == nodes.size()) await_end(run);
  run.phase.store(Phase::queued, std::memory_order_relaxed);
  append(run);
  return {};
}

}  // namespace plait::detail
