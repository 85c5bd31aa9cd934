// oneTBB's algorithms, its `task_group` and its `enqueue`. The configuration names the loops'
// partitioner.

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <atomic>
#include <cstddef>
#include <string_view>
#include <thread>

#include "engine/cases/inner_loops.h"
#include "engine/cases/light_load.h"
#include "engine/programs.h"
#include "engine/recursion.h"

namespace {

template <class Partitioner>
class Loops final : public bench::Loops {
 public:
  void for_each(int count, const Body& body) override {
    tbb::parallel_for(0, count, body, partitioner_);
  }

  void pipeline(int count, int in_flight, const Body& parallel, const Body& ordered) override {
    int next = 0;
    const auto number = [&](tbb::flow_control& control) {
      if (next == count) control.stop();
      return next++;
    };
    const auto pass_on = [&](int i) {
      parallel(i);
      return i;
    };
    tbb::parallel_pipeline(
        in_flight, tbb::make_filter<void, int>(tbb::filter_mode::serial_in_order, number) &
                       tbb::make_filter<int, int>(tbb::filter_mode::parallel, pass_on) &
                       tbb::make_filter<int, void>(tbb::filter_mode::serial_in_order, ordered));
  }

 private:
  Partitioner partitioner_;
};

/// It orders nothing, and so suits only bodies that may overlap.
class Queue {
 public:
  explicit Queue(std::size_t /*variables*/) { arena_.initialize(); }

  void push(auto /*reads*/, auto /*writes*/, const auto& body) {
    ++pending_;
    arena_.enqueue([this, body] {
      body();
      --pending_;
    });
  }

  void wait_all() {
    while (pending_ > 0) std::this_thread::yield();
  }

 private:
  std::atomic<int> pending_ = 0;
  tbb::task_arena arena_;
};

class Group {
 public:
  struct Scope {};
  explicit Group(Scope& /*scope*/) {}
  void run(auto child) {
    group_.run([child] {
      Scope scope;
      child(scope);
    });
  }
  void wait() { group_.wait(); }

 private:
  tbb::task_group group_;
};

template <class Partitioner>
int run() {
  Loops<Partitioner> loops;
  bench::add_loops(loops);
  return bench::run();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view partitioner =
      bench::initialize(argc, argv, {"auto", "affinity", "static"});
  bench::SerialRuntime outside;
  bench::add_inner_loops(outside);
  bench::PlainRuntime<Queue> queue;
  bench::add_trickle(queue);
  bench::add_recursion<Group>([](const auto& root) {
    Group::Scope scope;
    root(scope);
  });
  if (partitioner == "affinity") return run<tbb::affinity_partitioner>();
  return partitioner == "static" ? run<tbb::static_partitioner>() : run<tbb::auto_partitioner>();
}
