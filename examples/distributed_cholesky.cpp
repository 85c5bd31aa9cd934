// A tiled Cholesky factorisation on many ranks. Every rank runs the textbook's loops. Each step
// runs where the tile that it writes lives, and the tiles that it reads travel there by themselves.
//
//   mpiexec -n 4 distributed_cholesky

#include <mpi.h>
#include <plait/mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <vector>

#include "tiles.h"

namespace {

constexpr int order = 1536;
constexpr int side = 96;

/// A tile is trivially copyable, so it can travel between ranks.
struct alignas(64) Tile {
  operator tiles::Tile() const { return {const_cast<double*>(elements.data()), side}; }

  std::array<double, std::size_t{side} * side> elements;
};
using Tiles = std::vector<std::vector<plait::mpi::Value<Tile>>>;

void factorise(plait::mpi::Cluster& cluster, const Tiles& a) {
  using plait::reads;
  using plait::writes;
  for (std::size_t k = 0; k < a.size(); ++k) {
    cluster.submit(tiles::factor, writes(a[k][k]));
    for (std::size_t i = k + 1; i < a.size(); ++i)
      cluster.submit(tiles::solve, writes(a[i][k]), reads(a[k][k]));
    for (std::size_t i = k + 1; i < a.size(); ++i) {
      for (std::size_t j = k + 1; j < i; ++j)
        cluster.submit(tiles::update, writes(a[i][j]), reads(a[i][k]), reads(a[j][k]));
      cluster.submit(tiles::update_symmetric, writes(a[i][i]), reads(a[i][k]));
    }
  }
}

void run() {
  tiles::Matrix matrix(order, side);  // To stay short, this example has it whole on every rank.
  plait::mpi::Cluster cluster(MPI_COMM_WORLD);
  std::array<int, 2> grid = {};
  MPI_Dims_create(cluster.size(), 2, grid.data());

  Tiles a(matrix.tiles());
  for (int i = 0; i < matrix.tiles(); ++i) {
    for (int j = 0; j <= i; ++j) {
      const int owner = (i % grid[0] * grid[1]) + (j % grid[1]);  // Block-cyclic on both axes.
      a[i].push_back(cluster.value(owner, [source = matrix.tile(i, j)] {
        Tile tile;
        std::copy_n(source.data, tile.elements.size(), tile.elements.begin());
        return tile;
      }));
    }
  }
  cluster.wait_all();

  const auto start = std::chrono::steady_clock::now();
  factorise(cluster, a);
  cluster.wait_all();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

  for (int i = 0; i < matrix.tiles(); ++i) {
    for (int j = 0; j <= i; ++j) std::ranges::copy(a[i][j].get().elements, matrix.tile(i, j).data);
  }
  const double residual = matrix.residual();
  if (!(residual < 1e-12)) throw std::runtime_error("the residual is too large");
  if (cluster.rank() != 0) return;
  std::printf("distributed_cholesky: the same loops on %d MPI ranks, in a grid of %d by %d.\n",
              cluster.size(), grid[0], grid[1]);
  std::printf(
      "  Order %d took %.1f ms, with a residual of %.1e. The factor's bits hash to %016llx.\n",
      order, time.count(), residual, static_cast<unsigned long long>(matrix.fingerprint()));
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  try {
    run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "distributed_cholesky: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
