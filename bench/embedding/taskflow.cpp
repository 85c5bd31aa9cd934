// Taskflow's frame. It has no tasks for the main thread, so the frame runs in "phases", or a task
// hands such a system to a "queue" and waits. With a "spare" worker, that wait costs no core.

#include <cstddef>
#include <future>
#include <memory>
#include <string_view>
#include <taskflow/taskflow.hpp>
#include <vector>

#include "embedding/jobs.h"

namespace {

void in_phases(tf::Executor& executor, frames::World& world, const auto& play) {
  const bench::FramePlan plan;
  std::vector<tf::Taskflow> graphs(plan.phases);
  std::vector<tf::Task> tasks(bench::FramePlan::size);
  for (std::size_t i = 0; i != tasks.size(); ++i) {
    if (frames::systems[i].on_main_thread) continue;
    tasks[i] = graphs[plan.phase[i]].emplace([&, i] { world.run(frames::systems[i]); });
    for (const std::size_t k : plan.predecessors[i]) {
      if (plan.phase[k] == plan.phase[i]) tasks[k].precede(tasks[i]);
    }
  }
  play([&] {
    plan.run_in_phases(world, [&](std::size_t phase) { executor.run(graphs[phase]).wait(); });
  });
}

void with_queue(tf::Executor& executor, frames::World& world, const auto& play) {
  const bench::FramePlan plan;
  bench::MainQueue queue;
  tf::Taskflow graph;
  std::vector<tf::Task> tasks;
  for (std::size_t i = 0; i != bench::FramePlan::size; ++i) {
    tasks.push_back(graph.emplace([&, &system = frames::systems[i]] {
      if (!system.on_main_thread) return world.run(system);
      const auto work = std::make_shared<std::packaged_task<void()>>([&] { world.run(system); });
      const std::future<void> done = work->get_future();
      queue.post([work] { (*work)(); });
      done.wait();
    }));
    for (const std::size_t k : plan.predecessors[i]) tasks[k].precede(tasks[i]);
  }
  play([&] {
    const auto run = executor.run(graph);
    queue.serve_one_frame();
    run.wait();
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view way = bench::initialize(argc, argv, {"phases", "queue", "spare"});
  tf::Executor executor(bench::cores() + (way == "spare" ? 1 : 0));
  bench::add_frame_loop([&](frames::World& world, const auto& play) {
    if (way == "phases") return in_phases(executor, world, play);
    with_queue(executor, world, play);
  });
  return bench::run();
}
