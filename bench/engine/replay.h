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

template <class Stream, bool padded>
void add_graph(auto& runtime, const std::string& group, std::uint32_t work) {
  add(group + "/" + Stream::name, [&runtime, work](benchmark::State& state) {
    constexpr int runs = 20;
    const Stream stream{2048};
    const Cells initial = make_cells(stream.variables, work);
    Cells expected = initial;
    SerialSession serial;
    for (int run = 0; run < 1 + runs; ++run) push_stream<padded>(serial, stream, expected);
    report_cost(state, [&] {
      Cells cells = initial;
      Timing timing;
      runtime.record(stream.variables, [&](auto& graph) {
        timing.operations = runs * push_stream<padded>(graph, stream, cells);
        graph.run();  // The first run may finish building the graph.
        timing.seconds = seconds([&] {
          for (int run = 0; run < runs; ++run) graph.run();
        });
      });
      check(cells == expected, "a graph's result differs from the serial run's");
      return timing;
    });
  });
}

void add_replay(auto& runtime) {
  for_each_stream([&]<class Stream>() {
    add_graph<Stream, false>(runtime, "replay", 0);
    add_graph<Stream, true>(runtime, "replay_1us", steps_for(1'000));
  });
}

}  // namespace bench
