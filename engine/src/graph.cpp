#include "plait/engine/graph.h"

#include <algorithm>
#include <memory>
#include <new>

#include "core.h"
#include "plait/engine/detail/extension.h"
#include "recording.h"

namespace plait {
namespace detail {

Recording::~Recording() {
  {
    const std::lock_guard lock(core.order);
  }  // A walk that found the last run pending may be here.
  for (Operation* node : nodes) {
    if (node->type->destroy != nullptr) node->type->destroy(node->closure.data());
    Discard{&pool_}(node);
  }
}

/// Returns a described record that is not yet among the nodes, though there is room for it there.
Recording::NewNode Recording::new_node(const Request& request) {
  if (nodes.size() == nodes.capacity()) nodes.reserve(2 * nodes.size() + 16);
  NewNode node(::new (records_.allocate(sizeof(Operation), alignof(Operation))) Operation,
               {&pool_});
  node->seq = nodes.size();
  const std::lock_guard lock(core.order);
  core.describe(*node, request, pool_);
  return node;
}

void Recording::add(const Request& request) {
  if (!accesses_.empty()) throw Error("Graph::add: the graph has run, so its recording is closed");
  core.check(request, "Graph::add");
  NewNode unfinished = new_node(request);
  Operation& node = *unfinished;
  const auto follow = [&](Operation* earlier) {
    if (earlier != nullptr) node.after.append(earlier, pool_);
  };
  for (const Use use : node.uses) {
    History& history = histories_[&use.var()];
    if (!history.handle) {
      use.var().handles.fetch_add(1, std::memory_order_relaxed);
      history.handle = Internals::adopt(&use.var());
    }
    if (use.shared() || history.readers.empty()) {
      follow(history.writer);
    } else {
      std::ranges::for_each(history.readers, follow);
    }
    if (use.shared() && history.readers.size() == history.readers.capacity()) {
      history.readers.reserve(2 * history.readers.size() + 1);
    }
  }
  std::ranges::sort(node.after, {}, &Operation::seq);
  node.after.resize(node.after.size() - std::ranges::unique(node.after).size());
  request.body.type->construct(node.closure.data(), request.body.source);

  nodes.push_back(unfinished.release());  // Nothing below throws.
  for (const Use use : node.uses) {
    History& history = histories_.find(&use.var())->second;
    if (use.shared()) {
      history.readers.push_back(&node);
    } else {
      history.writer = &node;
      history.readers.clear();
    }
  }
}

const std::vector<Access>& Recording::seal(const Var& own) {
  const std::lock_guard sealing(sealing_);
  if (!accesses_.empty()) return accesses_;
  std::vector<Access> accesses = {writes(own)};
  for (const auto& [var, history] : histories_) {
    accesses.emplace_back(history.handle, history.writer == nullptr ? Mode::read : Mode::write);
  }
  std::vector<bool> followed(nodes.size());
  for (const Operation* node : nodes) {
    for (const Operation* earlier : node->after) followed[earlier->seq] = true;
  }
  NewNode last = new_node({{}, no_body(), {.name = "(graph end)"}, {}, OpKind::node, this});
  for (Operation* node : nodes) {
    if (!followed[node->seq]) last->after.append(node, pool_);
  }
  nodes.push_back(last.release());
  accesses_ = std::move(accesses);
  return accesses_;
}

[[gnu::noinline]] Operation* Core::feed(Operation& run) noexcept {
  constexpr std::size_t stretch = 256;  // Few enough that the records stay in cache until they run.
  Recording& graph = *run.recording;
  const std::size_t count = graph.nodes.size();
  OrderLock lock(order);
  if (!graph.is_running(run)) {
    graph.run_seq = run.seq;
    graph.origin = run.origin;
    graph.fed = 0;
  } else if (graph.fed == count) {
    lock.unlock();
    Tracer::end_run(run, run.seq - 1);
    return finish(run);
  }
  const std::uint64_t first_seq = run.seq - count;
  for (const std::size_t end = std::min(count, graph.fed + stretch); graph.fed != end;
       ++graph.fed) {
    if (graph.fed + 8 < count) graph.nodes[graph.fed + 8]->prefetch();
    Operation& node = *graph.nodes[graph.fed];
    if ((run.traits & Operation::traced) != 0) Tracer::begin_node(node, run, first_seq);
    open(node, first_seq + graph.fed);
    enqueue(node);
  }
  run.after.resize(0);
  if (graph.fed == count) run.after.append(graph.nodes.back());
  run.unchecked = run.after.size();
  run.phase.store(Phase::queued, std::memory_order_relaxed);
  enqueue(run);
  Frame::pushed = true;
  lock.unlock();
  crew->notify();
  return nullptr;
}

}  // namespace detail

Graph::Graph(Engine& engine)
    : var_(detail::make_var(
          engine, std::make_unique<detail::Recording>(detail::Internals::core(engine)))) {}

detail::Recording& Graph::recording() const {
  if (!var_) throw Error("Graph: this one has been moved from");
  return *static_cast<detail::Recording*>(detail::resource_of(var_));
}

void Graph::record(AccessList accesses, detail::Body body, const PushOptions& options,
                   std::source_location site) {
  detail::Recording& graph = recording();
  graph.add({accesses, body, options, site, detail::OpKind::node, &graph});
}

void Graph::run(std::source_location site) {
  detail::Recording& graph = recording();
  graph.core.push({graph.seal(var_),
                   detail::no_body(),
                   {.name = "graph run"},
                   site,
                   detail::OpKind::run,
                   &graph});
}

}  // namespace plait
