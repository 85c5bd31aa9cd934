// Heat flow on the tiles of two arrays. Each body names a block and its halo, so the engine can run
// several steps on a tile while that is in cache.

#include "heat.h"

#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>

namespace {

constexpr std::int64_t side = 2048;

/// Returns the plate and the seconds.
std::pair<plait::Array, double> run(const char* label, const plait::Shape& tile) {
  const plait::Array u = plait::ones({side, side});
  plait::assign(u, {0}, 100);  // The top edge is hot.
  const plait::Array v = plait::copy(u);
  plait::default_engine().wait_all();
  const auto start = std::chrono::steady_clock::now();
  const auto [steps, change] = heat::solve(u, v, tile, 0.5, 1000);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("  %-10s %.1f ms for %d steps, to a change of %.3f\n", label, time.count() * 1e3,
              steps, change);
  return {u, time.count()};
}

}  // namespace

int main() try {
  std::puts("heat: a solver on tiles takes several steps on each while that is in cache.");
  const auto [tiled, tiled_time] = run("256 tiles:", {8, side});
  const auto [whole, whole_time] = run("one tile:", {side, side});
  if (!plait::all(tiled == whole).item<bool>()) throw std::runtime_error("the plates differ");
  std::printf("  The plates are equal; speed-up=%.2f\n", whole_time / tiled_time);
} catch (const std::exception& error) {
  std::fprintf(stderr, "heat: %s\n", error.what());
  return 1;
}
