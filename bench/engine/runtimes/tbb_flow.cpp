// A prebuilt oneTBB flow graph of continue nodes: each a task ("default"), or run by its
// predecessor without one ("lightweight"), as oneTBB advises for short bodies.

#include <oneapi/tbb/flow_graph.h>

#include <cstddef>
#include <deque>

#include "engine/edges.h"
#include "engine/replay.h"

namespace {

namespace flow = oneapi::tbb::flow;

template <class Policy>
class Graph {
  using Node = flow::continue_node<flow::continue_msg, Policy>;

 public:
  explicit Graph(std::size_t variables) : start_(graph_), edges_(variables) {}

  void push(auto reads, auto write, const auto& body) {
    // Only a noexcept body runs as lightweight.
    Node& node = nodes_.emplace_back(graph_, [body](const flow::continue_msg& go) noexcept {
      body();
      return go;
    });
    const auto predecessors = edges_.add(reads, write, &node);
    for (Node* earlier : predecessors) flow::make_edge(*earlier, node);
    if (predecessors.empty()) flow::make_edge(start_, node);
  }

  void run() {
    start_.try_put({});
    graph_.wait_for_all();
  }

 private:
  flow::graph graph_;
  flow::broadcast_node<flow::continue_msg> start_;
  std::deque<Node> nodes_;
  bench::GraphEdges<Node*> edges_;
};

template <class Policy>
struct Runtime {
  static void record(std::size_t variables, const auto& program) {
    Graph<Policy> graph(variables);
    program(graph);
  }
};

template <class Policy>
int run() {
  Runtime<Policy> runtime;
  bench::add_replay(runtime);
  return bench::run();
}

}  // namespace

int main(int argc, char** argv) {
  const bool light = bench::initialize(argc, argv, {"default", "lightweight"}) == "lightweight";
  return light ? run<flow::lightweight>() : run<flow::queueing>();
}
