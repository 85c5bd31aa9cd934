// Taskflow: `silent_dependent_async` for the dynamic workloads, a prebuilt graph for replay.
//
// Configurations: the main thread pushes to a worker on every core ("default") or on all but one
// ("spare-core"); or one of the workers pushes, and runs tasks while it waits ("from-worker").

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string_view>
#include <taskflow/taskflow.hpp>

#include "engine/edges.h"
#include "engine/replay.h"
#include "engine/workloads.h"

namespace {

using bench::Id;

struct Session {
  tf::Executor& executor;
  bool on_worker;
  bench::Edges<tf::AsyncTask> edges;

  void push(auto reads, auto write, const auto& body) {
    edges.add(
        reads, write, [](const tf::AsyncTask& task) { return !task.empty() && !task.is_done(); },
        [&](auto& after) {
          return executor.silent_dependent_async(body, after.begin(), after.end());
        });
  }

  void wait(Id id) {
    if (!on_worker) return executor.wait_for_all();  // Cheaper than a future for every task.
    executor.corun_until([&] { return edges.writer(id).is_done(); });
  }

  void wait_all() {
    if (!on_worker) return executor.wait_for_all();
    executor.corun_until([&] { return executor.num_topologies() == 1; });  // Only the pusher.
    std::atomic_thread_fence(std::memory_order_acquire);  // That count is read relaxed.
  }
};

struct Graph {
  tf::Executor& executor;
  bool on_worker;
  bench::GraphEdges<tf::Task> edges;
  tf::Taskflow graph;

  void push(auto reads, auto write, const auto& body) {
    tf::Task task = graph.emplace(body);
    for (tf::Task& earlier : edges.add(reads, write, task)) earlier.precede(task);
  }

  void run() { on_worker ? executor.corun(graph) : executor.run(graph).get(); }
};

class Runtime {
 public:
  Runtime(int workers, bool on_worker)
      : executor_(static_cast<std::size_t>(workers)), on_worker_(on_worker) {}

  void drive(std::size_t variables, const auto& program) {
    Session session{.executor = executor_,
                    .on_worker = on_worker_,
                    .edges = bench::Edges<tf::AsyncTask>(variables)};
    enter([&] { program(session); });
  }

  void record(std::size_t variables, const auto& program) {
    Graph graph{.executor = executor_,
                .on_worker = on_worker_,
                .edges = bench::GraphEdges<tf::Task>(variables),
                .graph = {}};
    enter([&] { program(graph); });
  }

 private:
  void enter(const std::function<void()>& program) {
    if (!on_worker_) return program();
    executor_.silent_async(program);
    executor_.wait_for_all();
  }

  tf::Executor executor_;
  bool on_worker_;
};

}  // namespace

int main(int argc, char** argv) {
  const std::string_view configuration =
      bench::initialize(argc, argv, {"default", "spare-core", "from-worker"});
  const int cores = bench::cores();
  Runtime runtime(configuration == "spare-core" ? std::max(1, cores - 1) : cores,
                  configuration == "from-worker");
  bench::add_workloads(runtime, cores);
  bench::add_replay(runtime);
  return bench::run();
}
