#pragma once

// A Cholesky factorisation and a stencil on tiles that are spread over ranks. Every rank runs the
// program, checks its own tiles against a serial run, and rank 0 reports.
//
// A runtime is made from the `Tiles`, and has `run<kernel>(side, written, read...)`, `finish()` and
// `tile(id)`. One whose transfers are placed by hand also has `send(id, to)` and `receive(id,
// from)`, and is asked to run only what writes its own rank's tiles.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "harness.h"
#include "tiles.h"

namespace bench {

struct alignas(64) Line {
  double at[8];
};
using Block = std::vector<Line>;

struct Tiles {
  int side = 0;
  std::vector<Block> blocks = {};
  std::vector<int> owners = {};
};

[[nodiscard]] int rank();
[[nodiscard]] int ranks();
/// What this rank has handed to `MPI_Isend` and `MPI_Issend`.
[[nodiscard]] std::int64_t bytes_sent();

// Kernels take the side of a tile, the tile that they write, and those that they read.
using Inputs = const double* const*;
void factor(int side, double* a, Inputs in);
void solve(int side, double* a, Inputs in);
void update(int side, double* a, Inputs in);
void update_diagonal(int side, double* a, Inputs in);
/// From the old tile and those above, below, left and right of it.
void diffuse(int side, double* next, Inputs in);

template <class Runtime>
concept ByHand = requires(Runtime& runtime) { runtime.send(0, 0); };

/// Runs an operation, unless that is left to another rank. By hand, the tile then goes at once to
/// the ranks that own what `for_each_reader` names.
template <auto kernel, class Runtime, class... Ids>
void step(Runtime& runtime, const Tiles& tiles, const auto& for_each_reader, int written,
          Ids... read) {
  if constexpr (ByHand<Runtime>) {
    static const int own = rank();
    const int owner = tiles.owners[written];
    if (owner == own) runtime.template run<kernel>(tiles.side, written, read...);
    std::uint64_t told = std::uint64_t{1} << owner;
    for_each_reader([&](int reader) {
      const int to = tiles.owners[reader];
      if ((std::exchange(told, told | (std::uint64_t{1} << to)) >> to & 1U) != 0) return;
      if (own == owner) runtime.send(written, to);
      if (own == to) runtime.receive(written, owner);
    });
  } else {
    runtime.template run<kernel>(tiles.side, written, read...);
  }
}

/// On a two-dimensional block-cyclic layout.
struct Cholesky {
  [[nodiscard]] Tiles start() const;
  static int at(int i, int j) { return static_cast<int>(tiles::Matrix::index(i, j)); }

  void operator()(auto& runtime, const Tiles& tiles) const {
    const int count = order / side;
    const auto nobody = [](const auto&) {};
    for (int k = 0; k < count; ++k) {
      const auto panel = [&](const auto& name) {
        for (int i = k + 1; i < count; ++i) name(at(i, k));
      };
      step<factor>(runtime, tiles, panel, at(k, k));
      for (int i = k + 1; i < count; ++i) {
        const auto row_and_column = [&](const auto& name) {
          for (int j = k + 1; j < count; ++j) name(at(std::max(i, j), std::min(i, j)));
        };
        step<solve>(runtime, tiles, row_and_column, at(i, k), at(k, k));
      }
      for (int i = k + 1; i < count; ++i) {
        for (int j = k + 1; j < i; ++j)
          step<update>(runtime, tiles, nobody, at(i, j), at(i, k), at(j, k));
        step<update_diagonal>(runtime, tiles, nobody, at(i, i), at(i, k));
      }
    }
  }

  int order;
  int side;
};

/// Five points on a torus of tiles, of which each rank has a band.
struct Stencil {
  static constexpr int count = 16;

  [[nodiscard]] Tiles start() const;
  static int at(int time, int i, int j) {
    return (((time % 2 * count) + ((i + count) % count)) * count) + ((j + count) % count);
  }

  void operator()(auto& runtime, const Tiles& tiles) const {
    for (int t = 0; t < steps; ++t) {
      for (int i = 0; i < count; ++i) {
        for (int j = 0; j < count; ++j) {
          const auto above_and_below = [&](const auto& name) {
            if (t + 1 == steps) return;
            name(at(t, i - 1, j));
            name(at(t, i + 1, j));
          };
          step<diffuse>(runtime, tiles, above_and_below, at(t + 1, i, j), at(t, i, j),
                        at(t, i - 1, j), at(t, i + 1, j), at(t, i, j - 1), at(t, i, j + 1));
        }
      }
    }
  }

  int steps;
  int side;
};

struct SerialRuntime {
  template <auto kernel, class... Ids>
  void run(int side, int written, Ids... read) {
    const std::array<const double*, sizeof...(Ids)> in = {blocks[read].front().at...};
    kernel(side, blocks[written].front().at, in.data());
  }

  std::vector<Block> blocks;
};

template <class Runtime>
void measure_flow(benchmark::State& state, const auto& program) {
  const Tiles tiles = program.start();
  SerialRuntime serial = {tiles.blocks};
  program(serial, tiles);
  for ([[maybe_unused]] const auto iteration : state) {
    std::vector<double> samples(3);
    for (double& sample : samples) {
      Runtime runtime(tiles);
      MPI_Barrier(MPI_COMM_WORLD);
      std::int64_t bytes = -bytes_sent();
      sample = seconds([&] {
        program(runtime, tiles);
        runtime.finish();
        MPI_Barrier(MPI_COMM_WORLD);
      });
      bytes += bytes_sent();
      MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
      state.counters["MB sent"] = static_cast<double>(bytes) / 1e6;
      if constexpr (requires { runtime.expose(); }) runtime.expose();
      for (int id = 0; id < std::ssize(tiles.blocks); ++id) {
        const std::span expected(serial.blocks[id].front().at, tiles.side * tiles.side);
        check(tiles.owners[id] != rank() ||
                  std::equal(expected.begin(), expected.end(), runtime.tile(id)),
              "a wrong tile");
      }
    }
    state.SetIterationTime(samples.back());
    state.counters["ms"] = quantile(samples, 0.5) * 1e3;
  }
}

template <class Runtime>
void add_flows() {
  check(rank() == 0 || std::freopen("/dev/null", "w", stdout) != nullptr, "no /dev/null");
  const auto add_flow = [](const char* name, auto program) {
    add(name + std::to_string(program.side), [=](benchmark::State& state) {
      measure_flow<Runtime>(state, program);
    })->Iterations(1);
  };
  for (const Cholesky each : {Cholesky{512, 8}, {1024, 16}, {2048, 64}, {3072, 256}})
    add_flow("cholesky/", each);
  for (const Stencil each : {Stencil{100, 8}, {100, 32}, {30, 128}}) add_flow("stencil/", each);
}

}  // namespace bench
