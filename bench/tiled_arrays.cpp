// Tiled arrays, each beside the same work without them.

#include <plait/plait.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness.h"
#include "heat.h"
#include "tiles.h"

namespace {

using plait::Array;

/// Reports the median of five runs of `timed`, which returns seconds.
void report(benchmark::State& state, const char* unit, double scale, const auto& timed) {
  std::vector<double> samples(5);
  for ([[maybe_unused]] const auto iteration : state) {
    std::ranges::generate(samples, timed);
    state.SetIterationTime(samples.back());
  }
  state.counters[unit] = bench::quantile(samples, 0.5) * scale;
}

constexpr std::int64_t side = 4096;
constexpr int heat_steps = 20;

double heat_with_openmp(const Array& first, const Array& second) {
  const auto leases = std::pair(first.lease<double>(), second.lease<double>());
  double* u = leases.first.data();
  double* v = leases.second.data();
  double change = 0;
  for (int step = 1; step <= heat_steps; ++step, std::swap(u, v)) {
    change = 0;
#pragma omp parallel for reduction(max : change)
    for (std::int64_t i = 1; i < side - 1; ++i) {
      change = std::max(change, heat::relax(u + i * side + 1, v + i * side + 1, side, 1, side - 2,
                                            step % heat::steps_per_test == 0));
    }
  }
  return change;
}

/// With OpenMP if there is no tile shape.
void heat_flow(benchmark::State& state, const plait::Shape& tile) {
  const Array u = plait::empty({side, side});
  const Array v = plait::empty_like(u);
  double change = 0;
  report(state, "ms", 1e3, [&] {
    plait::assign(u, plait::reshape(plait::arange(side * side) % 101, u.shape()));
    plait::assign(v, u);
    plait::default_engine().wait_all();
    return bench::seconds([&] {
      change =
          tile.empty() ? heat_with_openmp(u, v) : heat::solve(u, v, tile, 0, heat_steps).change;
    });
  });
  state.SetLabel(std::to_string(change) + ' ' + std::to_string(plait::sum(u * u).item<double>()));
}

/// `name(i, j)` is what an access takes for a tile. The other two give its elements to a body.
void factorise(int count, const auto& name, const auto& read, const auto& written) {
  plait::Engine& engine = plait::default_engine();
  for (int k = 0; k < count; ++k) {
    engine.push({writes(name(k, k))}, [&, k](plait::Context& c) { factor(written(c, k, k)); });
    for (int i = k + 1; i < count; ++i) {
      engine.push({reads(name(k, k)), writes(name(i, k))},
                  [&, i, k](plait::Context& c) { solve(written(c, i, k), read(c, k, k)); });
    }
    for (int i = k + 1; i < count; ++i) {
      for (int j = k + 1; j < i; ++j) {
        engine.push({reads(name(i, k)), reads(name(j, k)), writes(name(i, j))},
                    [&, i, j, k](plait::Context& c) {
                      update(written(c, i, j), read(c, i, k), read(c, j, k));
                    });
      }
      engine.push({reads(name(i, k)), writes(name(i, i))}, [&, i, k](plait::Context& c) {
        update_symmetric(written(c, i, i), read(c, i, k));
      });
    }
  }
  engine.wait_all();
}

/// Both ways work on one array, in which the kernels want each tile's elements together.
void cholesky(benchmark::State& state, int size, bool tiled) {
  tiles::Matrix matrix(2048, size);
  const int count = matrix.tiles();
  const std::int64_t area = std::int64_t{size} * size;
  const Array a = plait::zeros({count, count, area});
  std::vector<plait::Var> vars(matrix.tile_count());
  for (plait::Var& var : vars) var = plait::default_engine().var();
  const plait::Tiles t = tiled ? plait::tiles(a, {1, 1, area}) : plait::Tiles();
  report(state, "ms", 1e3, [&] {
    auto lease = std::optional(a.lease<double>());
    const auto at = [&, first = lease->data()](int i, int j) {
      return first + (i * count + j) * area;
    };
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j <= i; ++j) std::copy_n(matrix.tile(i, j).data, area, at(i, j));
    }
    lease.reset();
    const auto view = [&](int i, int j) { return t(i, j, 0); };
    const auto read = [&](plait::Context& context, int i, int j) {
      return tiles::Tile{const_cast<double*>(t(i, j, 0).data<const double>(context)), size};
    };
    const auto written = [&](plait::Context& context, int i, int j) {
      return tiles::Tile{t(i, j, 0).data<double>(context), size};
    };
    const auto variable = [&](int i, int j) -> const plait::Var& {
      return vars[tiles::Matrix::index(i, j)];
    };
    const auto unchecked = [&](plait::Context&, int i, int j) {
      return tiles::Tile{at(i, j), size};
    };
    return bench::seconds([&] {
      tiled ? factorise(count, view, read, written)
            : factorise(count, variable, unchecked, unchecked);
    });
  });
  state.SetLabel(std::to_string(plait::sum(a).item<double>()));
}

/// Pushes on the whole, after a write to each tile that is still pending.
void whole(benchmark::State& state, std::int64_t count, plait::Mode mode) {
  constexpr int pushes = 20'000;
  plait::Engine& engine = plait::default_engine();
  const Array a = plait::zeros({count * 8});
  const plait::Tiles t = plait::tiles(a, {8});
  std::atomic<int> ran = 0;
  report(state, "ns/op", 1e9 / pushes, [&] {
    plait::Lease held = engine.acquire({plait::writes(a)});
    a += 1;
    const double time = bench::seconds([&] {
      for (int i = 0; i < pushes; ++i)
        engine.push({mode == plait::Mode::read ? reads(a) : writes(a)}, [&] { ++ran; });
    });
    held.release();
    engine.wait_all();
    return time;
  });
  bench::check(ran == 5 * pushes && plait::all(a == 5).item<bool>(), "an operation is missing");
}

}  // namespace

int main(int argc, char** argv) {
  const bool tiled = bench::initialize(argc, argv, {"tiled", "plain"}) == "tiled";
  for (const auto& [name, tile] :
       {std::pair("strips", plait::Shape{4, side}), {"squares", {256, 256}}}) {
    bench::add(std::string("heat/") + name, [shape = tiled ? tile : plait::Shape()](
                                                benchmark::State& state) {
      heat_flow(state, shape);
    })->Iterations(1);
  }
  for (const int size : {32, 64, 128}) {
    bench::add("cholesky/" + std::to_string(size), [=](benchmark::State& state) {
      cholesky(state, size, tiled);
    })->Iterations(1);
  }
  for (const auto& [name, mode] :
       {std::pair("reads", plait::Mode::read), {"writes", plait::Mode::write}}) {
    bench::add(std::string("whole/") + name, [tiled, how = mode](benchmark::State& state) {
      whole(state, tiled ? 1024 : 4, how);
    })->Iterations(1);
  }
  return bench::run();
}
