#pragma once

// The workload of the runtimes that build a graph once and run it many times. Their adapters
// provide
//
//   runtime.record(variables, program)   calls program(graph), with an empty graph;
//   graph.push(reads, writes, body)      records an operation;
//   graph.run()                          runs the graph once and waits for it.

#include <cstddef>
#include <cstdint>
#include <string>

#include "workloads.h"

namespace bench {

void add_replay(auto& runtime) {
  for_each_stream([&]<class Stream>() {
    add(std::string("replay/") + Stream::name, [&runtime](benchmark::State& state) {
      constexpr int runs = 20;
      const Stream stream{2048};
      const Cells expected = serial_result(stream, 1 + runs);
      report_cost(state, [&] {
        Cells cells = make_cells(stream.variables);
        Timing timing;
        runtime.record(stream.variables, [&](auto& graph) {
          timing.operations = runs * push_stream(graph, stream, cells);
          graph.run();  // The first run may finish building the graph.
          timing.seconds = seconds([&] {
            for (int run = 0; run < runs; ++run) graph.run();
          });
        });
        check(cells == expected, "a graph's result differs from the serial run's");
        return timing;
      });
    });
  });
}

}  // namespace bench
