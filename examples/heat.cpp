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
  std::printf("heat, %s: steps=%d change=%.3f time=%.1fms\n", label, steps, change,
              time.count() * 1e3);
  return {u, time.count()};
}

}  // namespace

int main() try {
  const auto [tiled, tiled_time] = run("256 tiles", {8, side});
  const auto [whole, whole_time] = run("one tile", {side, side});
  if (!plait::all(tiled == whole).item<bool>()) throw std::runtime_error("the plates differ");
  std::printf("the plates are equal; speed-up=%.2f\n", whole_time / tiled_time);
} catch (const std::exception& error) {
  std::fprintf(stderr, "heat: %s\n", error.what());
  return 1;
}
