#pragma once

// A few streams at every length of body, from far below a runtime's cost to far above it.

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

#include "workloads.h"

namespace bench {

/// Sixteen chains, pushed one whole chain after another.
struct Chains {
  static constexpr const char* name = "chains";
  static constexpr std::size_t variables = 16;
  int operations;

  void operator()(const auto& emit) const {
    for (std::size_t chain = 0; chain < variables; ++chain) {
      for (int i = 0; i < operations / int{variables}; ++i) emit(ids(), ids(chain));
    }
  }
};

struct Length {
  const char* name;
  int nanoseconds;
};

inline constexpr std::array<Length, 6> lengths = {{{"50ns", 50},
                                                   {"300ns", 300},
                                                   {"1us", 1'000},
                                                   {"10us", 10'000},
                                                   {"100us", 100'000},
                                                   {"10ms", 10'000'000}}};

template <class Stream>
void add_length(auto& runtime, Length length) {
  // About 64 ms of work; but peers are slow on short bodies, and a stencil needs two steps.
  const int operations = std::clamp(64'000'000 / length.nanoseconds, 32, 192'000);
  // They go in batches, since GCC's OpenMP takes minutes once a long stencil gets ahead of it.
  const int batch = std::min(operations, 32'000);
  const int batches = operations / batch;
  add(std::string("lengths/") + Stream::name + "/" + length.name, [&runtime, length, batch,
                                                                   batches](
                                                                      benchmark::State& state) {
    const Stream stream{batch};
    const Cells initial = make_cells(Stream::variables, steps_for(length.nanoseconds));
    Cells expected = initial;
    SerialSession serial;
    for (int i = 0; i < batches; ++i) push_stream<true>(serial, stream, expected);
    report_cost(state, [&] {
      Cells cells = initial;
      Timing timing;
      for (int i = 0; i < batches; ++i) {
        const Timing part = time_stream<true>(runtime, stream, cells);
        timing.seconds += part.seconds;
        timing.operations += part.operations;
      }
      check(cells == expected, "a stream's result differs from the serial run's");
      return timing;
    });
  })->Iterations(length.nanoseconds < 1'000'000 ? 3 : 1);
}

void add_lengths(auto& runtime) {
  for (const Length length : lengths) {
    add_length<Independent>(runtime, length);
    add_length<Stencil>(runtime, length);
    add_length<Chains>(runtime, length);
    add_length<Chain>(runtime, length);
  }
}

}  // namespace bench
