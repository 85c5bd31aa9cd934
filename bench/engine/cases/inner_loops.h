#pragma once

// A chain of bodies that are each one oneTBB loop. A serial runtime runs the same loops outside.

#include <oneapi/tbb/parallel_for.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "engine/workloads.h"

namespace bench {

void add_inner_loop(auto& runtime, const std::string& name, int loops, int nanoseconds) {
  add("cases/inner_loops/" + name, [&runtime, loops, nanoseconds](benchmark::State& state) {
    constexpr Id iterations = 100;
    const Cells initial = make_cells(iterations, steps_for(nanoseconds / iterations));
    const auto iterate = [](Cells& cells, int i) {
      Mix<true, 0>{cells.data(), {}, static_cast<Id>(i)}();
    };
    Cells expected = initial;
    for (int i = 0; i < loops * iterations; ++i) iterate(expected, i % iterations);
    report_milliseconds(state, [&] {
      Cells cells = initial;
      const auto body = [&] {
        oneapi::tbb::parallel_for(0, int{iterations}, [&](int i) { iterate(cells, i); });
      };
      double taken = 0;
      runtime.drive(1, [&](auto& session) {
        taken = seconds([&] {
          for (int loop = 0; loop < loops; ++loop) session.push(ids(), ids(0), body);
          session.wait_all();
        });
      });
      check(cells == expected, "the loops' result differs from the serial run's");
      return taken;
    });
  })->Iterations(5);
}

void add_inner_loops(auto& runtime) {
  add_inner_loop(runtime, "200us", 500, 200'000);
  add_inner_loop(runtime, "5ms", 20, 5'000'000);
}

}  // namespace bench
