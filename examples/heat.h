#pragma once

// Heat flow on a plate whose edges are held at their temperatures. The benchmarks use it too.

#include <plait/plait.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

namespace heat {

inline constexpr int steps_per_test = 10;

/// Sets a block of `to` to the means of its neighbours in `from`, whose rows are `stride` apart.
/// Returns the greatest change if it `measures`.
inline double relax(const double* from, double* __restrict to, std::int64_t stride,
                    std::int64_t rows, std::int64_t cols, bool measures) {
  double change = 0;
  for (; rows != 0; --rows, from += stride, to += stride) {
    for (std::int64_t j = 0; j < cols; ++j)
      to[j] = 0.25 * (from[j - stride] + from[j + stride] + from[j - 1] + from[j + 1]);
    if (!measures) continue;
#pragma omp simd reduction(max : change)
    for (std::int64_t j = 0; j < cols; ++j) change = std::max(change, std::abs(to[j] - from[j]));
  }
  return change;
}

struct Result {
  int steps;
  double change;
};

/// Steps until nothing changes by more than `tolerance`, or for `most_steps`. Both arrays start
/// with the same values, and `u` ends with the result. The loops are in the order of a serial
/// program.
inline Result solve(plait::Array u, plait::Array v, const plait::Shape& tile, double tolerance,
                    int most_steps) {
  plait::Engine& engine = u.engine();
  const plait::Tiles u_tiles = plait::tiles(u, tile);
  const plait::Tiles v_tiles = plait::tiles(v, tile);
  const std::int64_t height = u.shape()[0];
  const std::int64_t width = u.shape()[1];
  const auto greater = [](double a, double b) { return std::max(a, b); };

  Result result = {0, INFINITY};
  while (result.change > tolerance && result.steps < most_steps) {
    const plait::Value<double> change = engine.value(0.0);
    for (int step = 1; step <= steps_per_test; ++step) {
      for (std::int64_t i = 0; i < height; i += tile[0]) {
        for (std::int64_t j = 0; j < width; j += tile[1]) {
          const std::int64_t top = std::max<std::int64_t>(i, 1);
          const std::int64_t bottom = std::min(i + tile[0], height - 1);
          const std::int64_t left = std::max<std::int64_t>(j, 1);
          const std::int64_t right = std::min(j + tile[1], width - 1);
          const plait::Array halo = plait::index(u, {{top - 1, bottom + 1}, {left - 1, right + 1}});
          const plait::Array block = plait::index(v, {{top, bottom}, {left, right}});
          const auto body = [=](plait::Context& context, bool measures) {
            return relax(halo.data<const double>(context) + width + 1, block.data<double>(context),
                         width, block.shape()[0], block.shape()[1], measures);
          };
          if (step < steps_per_test) {
            engine.push({plait::reads(halo), plait::writes(block)},
                        [body](plait::Context& context) { body(context, false); },
                        {.name = "relax"});
          } else {
            engine.submit(
                {.name = "relax and measure"},
                [body](plait::Context& context, double& most) { most = body(context, true); },
                plait::reads(halo), plait::writes(block), plait::reduces(change, greater, 0.0));
          }
        }
      }
      std::swap(u, v);
    }
    result.steps += steps_per_test;
    result.change = change.get();
  }
  return result;
}

}  // namespace heat
