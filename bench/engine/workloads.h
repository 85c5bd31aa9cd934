#pragma once

// The workloads that every dynamic runtime runs. A runtime's adapter provides
//
//   runtime.drive(variables, program)   calls program(session), with that many new variables;
//   session.push(reads, writes, body)   takes two `Ids`: up to three reads, up to one write;
//   session.wait(id), session.wait_all().
//
// All of it is inlined. Clocks run inside `program`, so making threads and variables is not timed.

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "cells.h"
#include "harness.h"
#include "streams.h"
#include "tiles.h"

namespace bench {

inline constexpr int stream_length = 100'000;

struct Timing {
  double seconds = 0;
  std::size_t operations = 0;
};

/// Reports the median cost of an operation over the iterations of `Timing measure()`.
void report_cost(benchmark::State& state, const auto& measure) {
  std::vector<double> costs;
  while (state.KeepRunning()) {
    const Timing timing = measure();
    state.SetIterationTime(timing.seconds);
    costs.push_back(timing.seconds * 1e9 / static_cast<double>(timing.operations));
  }
  state.counters["ns/op"] = quantile(costs, 0.5);
  state.counters["MB"] = peak_megabytes();
}

/// Reports the median over the iterations of `measure()`, which returns seconds.
void report_milliseconds(benchmark::State& state, const auto& measure) {
  std::vector<double> times;
  while (state.KeepRunning()) {
    times.push_back(measure());
    state.SetIterationTime(times.back());
  }
  state.counters["ms"] = quantile(times, 0.5) * 1e3;
}

/// Times `passes` runs of a stream, from the first push to the end of the last operation.
template <bool padded = false>
Timing time_stream(auto& runtime, const auto& stream, Cells& cells, int passes = 1) {
  Timing timing;
  runtime.drive(stream.variables, [&](auto& session) {
    timing.seconds = seconds([&] {
      for (int pass = 0; pass < passes; ++pass) {
        timing.operations += push_stream<padded>(session, stream, cells);
      }
      session.wait_all();
    });
  });
  return timing;
}

/// Starts a runtime's threads and fills its pools.
void warm_up(auto& runtime) {
  Cells cells = make_cells(Stencil::variables);
  time_stream(runtime, Stencil{2048}, cells);
}

struct SerialRuntime {
  static void drive(std::size_t /*variables*/, const auto& program) {
    SerialSession session;
    program(session);
  }
};

/// For a runtime that needs nothing but a session.
template <class Session>
struct PlainRuntime {
  static void drive(std::size_t variables, const auto& program) {
    Session session(variables);
    program(session);
  }
};

void add_streams(auto& runtime, const std::string& group, int passes) {
  for_each_stream([&]<class Stream>() {
    add(group + "/" + Stream::name, [&runtime, passes](benchmark::State& state) {
      const Stream stream{stream_length};
      const Cells initial = make_cells(stream.variables);
      const Cells expected = serial_result(stream, passes);
      // Reused: aligned allocations fragment glibc's heap, which would count as memory.
      Cells cells;
      report_cost(state, [&] {
        cells = initial;
        const Timing timing = time_stream(runtime, stream, cells, passes);
        check(cells == expected, "a stream's result differs from the serial run's");
        return timing;
      });
    });
  });
}

/// One point of the granularity sweep.
struct Granularity {
  double nanoseconds;  ///< Wall time x cores / operations.
  double efficiency;   ///< The share of the ideal speed-up.
};

Granularity measure_granularity(auto& runtime, int threads, std::uint32_t work, int operations) {
  const Stencil stream{operations};
  SerialRuntime reference;
  std::vector<double> serial;
  std::vector<double> parallel;
  Timing timing;
  for (int repeat = 0; repeat < 3; ++repeat) {
    Cells expected = make_cells(Stencil::variables, work);
    Cells cells = expected;
    serial.push_back(time_stream<true>(reference, stream, expected).seconds);
    timing = time_stream<true>(runtime, stream, cells);
    parallel.push_back(timing.seconds);
    check(cells == expected, "the stencil's result differs from the serial run's");
  }
  const double core_seconds = quantile(parallel, 0.5) * threads;
  return {.nanoseconds = core_seconds * 1e9 / static_cast<double>(timing.operations),
          .efficiency = quantile(serial, 0.5) / core_seconds};
}

/// Where a sweep first reaches `efficiency`, interpolated between the points on either side.
inline std::optional<double> crossing(const std::vector<Granularity>& sweep, double efficiency) {
  for (std::size_t i = 0; i < sweep.size(); ++i) {
    const Granularity& above = sweep[i];
    if (above.efficiency < efficiency) continue;
    if (i == 0) return above.nanoseconds;
    const Granularity& below = sweep[i - 1];
    return std::lerp(below.nanoseconds, above.nanoseconds,
                     (efficiency - below.efficiency) / (above.efficiency - below.efficiency));
  }
  return std::nullopt;
}

/// The minimum effective task granularity: lengthens the stencil's bodies until they run
/// efficiently. A level that bodies of about 100 microseconds do not reach gets no counter.
void add_metg(auto& runtime, int threads) {
  add("metg/stencil", [&runtime, threads](benchmark::State& state) {
    std::vector<Granularity> sweep;
    while (state.KeepRunning()) {
      state.SetIterationTime(seconds([&] {
        int operations = 8192;
        for (std::uint32_t work = 16; work <= 65536 && !crossing(sweep, 0.8); work *= 2) {
          sweep.push_back(measure_granularity(runtime, threads, work, operations));
          operations = std::max(512, static_cast<int>(8e6 * threads / sweep.back().nanoseconds));
        }
      }));
    }
    if (const auto metg = crossing(sweep, 0.5)) state.counters["ns at 50%"] = *metg;
    if (const auto metg = crossing(sweep, 0.8)) state.counters["ns at 80%"] = *metg;
  })->Iterations(1);
}

/// Pushes one operation and waits for it, `count` times, sleeping for `pause` before each.
void add_latency(auto& runtime, const std::string& name, int count,
                 std::chrono::milliseconds pause) {
  add("latency/" + name, [&runtime, count, pause](benchmark::State& state) {
    std::vector<double> samples(static_cast<std::size_t>(count));
    while (state.KeepRunning()) {
      Cells cells = make_cells(1);
      Cells expected = cells;
      SerialSession serial;
      double total = 0;
      runtime.drive(1, [&](auto& session) {
        for (double& sample : samples) {
          std::this_thread::sleep_for(pause);
          sample = seconds([&] {
            push_stream(session, Chain{1}, cells);
            session.wait(0);
          });
          total += sample;
          push_stream(serial, Chain{1}, expected);
          check(cells == expected, "a wait returned before its operation had run");
        }
        session.wait_all();
      });
      state.SetIterationTime(total);
    }
    state.counters["median ns"] = quantile(samples, 0.5) * 1e9;
    state.counters["p99 ns"] = quantile(samples, 0.99) * 1e9;
  })->Iterations(1);
}

/// Times a real factorisation, ended by a wait for the last tile or for everything.
double time_cholesky(auto& runtime, tiles::Matrix& matrix, bool wait_for_tile) {
  double time = 0;
  runtime.drive(matrix.tile_count(), [&](auto& session) {
    time = seconds([&] {
      cholesky_steps(matrix.tiles(), [&](auto reads, Ids<1> write, auto kernel) {
        session.push(reads, write, [a = &matrix, reads, write, kernel] {
          std::apply([&](auto... read) { kernel(a->tile(write[0]), a->tile(read)...); }, reads);
        });
      });
      if (wait_for_tile) {
        session.wait(static_cast<Id>(matrix.tile_count() - 1));
      } else {
        session.wait_all();
      }
    });
    session.wait_all();
  });
  return time;
}

/// A serial run would take longer than the measurement, so each program checks the residual and
/// labels its result with a fingerprint, which the report compares with the serial program's.
void add_cholesky(auto& runtime) {
  for (const int tile_size : {16, 32, 64, 128, 256}) {
    for (const bool wait_for_tile : {false, true}) {
      add("cholesky/" + std::to_string(tile_size) + (wait_for_tile ? "/wait" : "/wait_all"),
          [&runtime, tile_size, wait_for_tile](benchmark::State& state) {
            report_milliseconds(state, [&] {
              tiles::Matrix matrix(2048, tile_size);
              const double time = time_cholesky(runtime, matrix, wait_for_tile);
              check(matrix.residual() < 1e-12, "the factorisation's residual is too large");
              state.SetLabel("result " + std::to_string(matrix.fingerprint()));
              return time;
            });
          })
          ->Iterations(tile_size < 64 ? 1 : 3);
    }
  }
}

/// Registers the workloads of this file. `threads` is the number of cores at the program's start.
void add_workloads(auto& runtime, int threads) {
  using namespace std::chrono_literals;
  warm_up(runtime);
  add_streams(runtime, "streams", 1);
  add_metg(runtime, threads);
  add_latency(runtime, "hot", 10'000, 0ms);
  add_latency(runtime, "idle", 200, 3ms);
  add_cholesky(runtime);
}

}  // namespace bench
