// oneTBB's flow graph and `parallel_pipeline`. It has no tasks for the main thread, so a frame runs
// in "phases", or an async node hands such a system to a "queue" while a further worker computes.

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <cstddef>
#include <deque>
#include <vector>

#include "embedding/jobs.h"

namespace {

namespace flow = oneapi::tbb::flow;
using Go = flow::continue_msg;
using Node = flow::continue_node<Go>;

struct Graph {
  flow::graph graph;
  flow::broadcast_node<Go> start{graph};
  std::deque<Node> nodes;
  std::deque<flow::async_node<Go, Go, flow::queueing_lightweight>> posts;
};

void in_phases(frames::World& world, const auto& play) {
  const bench::FramePlan plan;
  std::vector<Graph> graphs(plan.phases);
  std::vector<Node*> nodes(bench::FramePlan::size);
  for (std::size_t i = 0; i != nodes.size(); ++i) {
    if (frames::systems[i].on_main_thread) continue;
    Graph& own = graphs[plan.phase[i]];
    nodes[i] = &own.nodes.emplace_back(own.graph, [&, i](Go) { world.run(frames::systems[i]); });
    flow::make_edge(own.start, *nodes[i]);
    for (const std::size_t k : plan.predecessors[i]) {
      if (plan.phase[k] == plan.phase[i]) flow::make_edge(*nodes[k], *nodes[i]);
    }
  }
  play([&] {
    plan.run_in_phases(world, [&](std::size_t phase) {
      graphs[phase].start.try_put({});
      graphs[phase].graph.wait_for_all();
    });
  });
}

void with_queue(frames::World& world, const auto& play) {
  const bench::FramePlan plan;
  bench::MainQueue queue;
  Graph all;
  std::vector<flow::sender<Go>*> ends;
  for (std::size_t i = 0; i != bench::FramePlan::size; ++i) {
    const frames::System& system = frames::systems[i];
    Node& node = all.nodes.emplace_back(all.graph, [&](Go) {
      if (!system.on_main_thread) world.run(system);
    });
    flow::make_edge(all.start, node);
    for (const std::size_t k : plan.predecessors[i]) flow::make_edge(*ends[k], node);
    ends.push_back(&node);
    if (!system.on_main_thread) continue;
    auto& post =
        all.posts.emplace_back(all.graph, flow::unlimited, [&](Go, auto& gateway) noexcept {
          gateway.reserve_wait();
          queue.post([&] {
            world.run(system);
            gateway.try_put({});
            gateway.release_wait();
          });
        });
    flow::make_edge(node, post);
    ends.back() = &flow::output_port<0>(post);
  }
  play([&] {
    all.start.try_put({});
    queue.serve_one_frame();
    all.graph.wait_for_all();
  });
}

void pipeline(const pack::Paths& paths, void (*transform)(pack::Block&), pack::Archive& archive) {
  using oneapi::tbb::filter_mode;
  using oneapi::tbb::make_filter;
  std::size_t next = 0;
  const auto choose = [&](oneapi::tbb::flow_control& control) {
    if (next == paths.size()) control.stop();
    return next++;
  };
  const auto work = [&](std::size_t index) {
    pack::Block block = pack::read(paths[index]);
    transform(block);
    return block;
  };
  const auto append = [&](const pack::Block& block) { archive.append(block); };
  oneapi::tbb::parallel_pipeline(
      bench::files_in_flight,
      make_filter<void, std::size_t>(filter_mode::serial_in_order, choose) &
          make_filter<std::size_t, pack::Block>(filter_mode::parallel, work) &
          make_filter<pack::Block, void>(filter_mode::serial_in_order, append));
}

}  // namespace

int main(int argc, char** argv) {
  const bool phases = bench::initialize(argc, argv, {"phases", "queue"}) == "phases";
  bench::add_frame_loop([phases](frames::World& world, const auto& play) {
    if (phases) return in_phases(world, play);
    using oneapi::tbb::global_control;
    const global_control one_more(global_control::max_allowed_parallelism, bench::cores() + 1);
    oneapi::tbb::task_arena(bench::cores() + 1).execute([&] { with_queue(world, play); });
  });
  bench::add_pipelines(pipeline);
  return bench::run();
}
