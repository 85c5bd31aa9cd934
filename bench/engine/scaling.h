#pragma once

// The workloads in which Plait is compared with itself.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "workloads.h"

namespace bench {

/// One pusher's share of the independent stream: its own variables, in turn.
struct Share {
  int first;
  int count;

  void operator()(const auto& emit) const {
    for (int round = 0; round < 400; ++round) {
      for (int i = first; i < first + count; ++i) emit(ids(), ids(i));
    }
  }
};

void add_pushers(auto& runtime, int pushers) {
  add("pushers/" + std::to_string(pushers), [&runtime, pushers](benchmark::State& state) {
    constexpr int variables = Independent::variables;
    Cells expected = make_cells(variables);
    SerialSession serial;
    const std::size_t operations = push_stream(serial, Share{0, variables}, expected);

    report_cost(state, [&] {
      Cells cells = make_cells(variables);
      Timing timing{.operations = operations};
      runtime.drive(variables, [&](auto& session) {
        const int count = variables / pushers;
        std::latch start(1);
        std::vector<std::jthread> threads;
        for (int first = 0; first < variables; first += count) {
          threads.emplace_back([&, first] {
            start.wait();
            push_stream(session, Share{first, count}, cells);
          });
        }
        timing.seconds = seconds([&] {
          start.count_down();
          threads.clear();
          session.wait_all();
        });
      });
      check(cells == expected, "the pushers' result differs from the serial run's");
      return timing;
    });
  });
}

inline constexpr std::size_t reader_sums = 1024;

/// 100,000 operations that only read one variable, with a write around every `readers` of them.
/// They add what they read to a few other cells, so that the process's memory is the runtime's.
Timing time_readers(auto& runtime, std::size_t readers, Cells& cells) {
  Timing timing{.operations = stream_length + (stream_length / readers) + 1};
  runtime.drive(1, [&](auto& session) {
    timing.seconds = seconds([&] {
      push_stream(session, Chain{1}, cells);
      for (std::size_t first = 0; first < stream_length; first += readers) {
        for (std::size_t i = first; i < first + readers; ++i) {
          session.push(ids(0), ids(), [in = cells.data(), out = &cells[1 + (i % reader_sums)]] {
            std::atomic_ref(out->value).fetch_add(in->value, std::memory_order_relaxed);
          });
        }
        push_stream(session, Chain{1}, cells);
      }
      session.wait_all();
    });
  });
  return timing;
}

void add_readers(auto& runtime, std::size_t readers) {
  add("readers/" + std::to_string(readers), [&runtime, readers](benchmark::State& state) {
    SerialRuntime serial;
    const Cells initial = make_cells(1 + reader_sums);
    Cells expected = initial;
    time_readers(serial, readers, expected);
    Cells cells;
    report_cost(state, [&] {
      cells = initial;
      const Timing timing = time_readers(runtime, readers, cells);
      check(cells == expected, "the readers' result differs from the serial run's");
      return timing;
    });
  });
}

/// The processor time that the process takes in the second after a burst of work.
void add_idle(auto& runtime) {
  add("idle/after_work", [&runtime](benchmark::State& state) {
    while (state.KeepRunning()) {
      warm_up(runtime);
      const std::clock_t start = std::clock();
      const double wall = seconds([] { std::this_thread::sleep_for(std::chrono::seconds(1)); });
      const double busy = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      state.SetIterationTime(wall);
      state.counters["% of a core"] = 100 * busy / wall;
    }
  })->Iterations(1);
}

void add_scaling(auto& runtime) {
  add_streams(runtime, "long", 10);
  for (const int pushers : {1, 4}) add_pushers(runtime, pushers);
  for (const std::size_t readers : {1'000U, 100'000U}) add_readers(runtime, readers);
  add_idle(runtime);
}

}  // namespace bench
