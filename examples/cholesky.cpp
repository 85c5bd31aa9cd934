// A tiled Cholesky factorisation. The loops are the textbook's; each step only says which tiles it
// reads and writes, and the engine finds the parallelism.
//
//   cholesky [ORDER [TILE_SIZE]]
//   PLAIT_TRACE=cholesky.json cholesky 1024 128     writes a timeline, or a graph for a .dot file

#include <plait/engine.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#include "tiles.h"

namespace {

void factorise(plait::Engine& engine, tiles::Matrix& a) {
  std::vector<plait::Var> vars(a.tile_count());
  for (plait::Var& var : vars) var = engine.var();
  const auto reads = [&](int i, int j) { return plait::reads(vars[tiles::Matrix::index(i, j)]); };
  const auto writes = [&](int i, int j) { return plait::writes(vars[tiles::Matrix::index(i, j)]); };

  for (int k = 0; k < a.tiles(); ++k) {
    engine.push({writes(k, k)}, [&a, k] { factor(a.tile(k, k)); }, {.name = "factor"});
    for (int i = k + 1; i < a.tiles(); ++i) {
      engine.push({reads(k, k), writes(i, k)}, [&a, i, k] { solve(a.tile(i, k), a.tile(k, k)); },
                  {.name = "solve"});
    }
    for (int i = k + 1; i < a.tiles(); ++i) {
      for (int j = k + 1; j < i; ++j) {
        engine.push({reads(i, k), reads(j, k), writes(i, j)},
                    [&a, i, j, k] { update(a.tile(i, j), a.tile(i, k), a.tile(j, k)); },
                    {.name = "update"});
      }
      engine.push({reads(i, k), writes(i, i)},
                  [&a, i, k] { update_symmetric(a.tile(i, i), a.tile(i, k)); },
                  {.name = "update diagonal"});
    }
  }
  engine.wait_all();
}

/// Factorises a few times on a new engine, checks each result and returns the best seconds.
double run(const char* label, const plait::EngineOptions& options, int order, int tile_size) {
  plait::Engine engine(options);
  auto best = std::chrono::duration<double>::max();
  double residual = 0;
  for (int repeat = 0; repeat < 3; ++repeat) {
    tiles::Matrix a(order, tile_size);
    const auto start = std::chrono::steady_clock::now();
    factorise(engine, a);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);

    residual = a.residual();
    if (!(residual < 1e-12)) throw std::runtime_error("the residual is too large");
  }
  std::printf("  %-9s %.1f ms, with a residual of %.1e\n", label, best.count() * 1e3, residual);
  return best.count();
}

int number(const std::string& text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0') {
    throw std::invalid_argument("'" + text + "' is not a size");
  }
  return value;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 3) throw std::invalid_argument("expected at most ORDER and TILE_SIZE");
  const int order = argc > 1 ? number(argv[1]) : 2048;
  const int tile_size = argc > 2 ? number(argv[2]) : 64;

  std::printf("cholesky: plain loops over the tiles of a matrix of order %d run in parallel.\n",
              order);
  const double parallel = run("parallel:", {}, order, tile_size);
  const double serial = run("serial:", {.schedule = plait::Schedule::serial}, order, tile_size);
  std::printf("  Both factors are right; speed-up=%.2f\n", serial / parallel);
} catch (const std::exception& error) {
  std::fprintf(stderr, "cholesky: %s\n", error.what());
  return 1;
}
