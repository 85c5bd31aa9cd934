// Heat flow on MPI ranks, each with a band of the plate. The band is tiled, so its interior is
// computed while the rows that it shares with its neighbours travel.
//
//   mpiexec -n 4 halo

#include <mpi.h>
#include <plait/mpi.h>
#include <plait/plait.h>

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <utility>

namespace {

constexpr std::int64_t rows = 126;  // Of a band, without its two outer rows.
constexpr std::int64_t width = 512;
constexpr std::int64_t tile_rows = 16;
constexpr int steps = 20;

/// Rows [first, first + count) of the plate at the start.
plait::Array plate(std::int64_t first, std::int64_t count) {
  return plait::sin(
      plait::reshape(plait::arange(first * width, (first + count) * width), {-1, width}));
}

/// Sets rows [begin, end) of `v` to the means of their neighbours in `u`.
void relax(const plait::Array& u, const plait::Array& v, std::int64_t begin, std::int64_t end) {
  const auto shifted = [&](std::int64_t down, std::int64_t right) {
    return plait::index(u, {{begin + down, end + down}, {1 + right, width - 1 + right}});
  };
  plait::assign(plait::index(v, {{begin, end}, {1, -1}}),
                0.25 * (shifted(-1, 0) + shifted(1, 0) + shifted(0, -1) + shifted(0, 1)));
}

void run(const plait::mpi::Communicator& world) {
  const int rank = world.rank();
  plait::Array u = plate(rank * rows, rows + 2);
  plait::Array v = plait::copy(u);
  const plait::Tiles u_tiles = plait::tiles(u, {tile_rows, width});
  const plait::Tiles v_tiles = plait::tiles(v, {tile_rows, width});
  for (int step = 0; step < steps; ++step) {
    // A row that is sent shares a tile with one that is received, so the sends come first.
    if (rank > 0) world.send(plait::index(u, {1}), rank - 1);
    if (rank + 1 < world.size()) world.send(plait::index(u, {-2}), rank + 1);
    if (rank > 0) world.receive(plait::index(u, {0}), rank - 1);
    if (rank + 1 < world.size()) world.receive(plait::index(u, {-1}), rank + 1);
    // An operator waits for all the tiles that it touches. The first of these touches neither of
    // the tiles that receive, so it runs while the rows travel.
    relax(u, v, 1 + tile_rows, 1 + rows - tile_rows);
    relax(u, v, 1, 1 + tile_rows);
    relax(u, v, 1 + rows - tile_rows, 1 + rows);
    std::swap(u, v);
  }

  plait::Array whole = plate(0, world.size() * rows + 2);
  plait::Array next = plait::copy(whole);
  for (int step = 0; step < steps; ++step) {
    relax(whole, next, 1, whole.shape()[0] - 1);
    std::swap(whole, next);
  }
  const plait::Array own = plait::slice(whole, {rank * rows + 1, (rank + 1) * rows + 1});
  const plait::Array wrong = world.allreduce(plait::sum(plait::slice(u, {1, -1}) != own));
  if (wrong.item<std::int64_t>() != 0) throw std::runtime_error("the bands differ from the plate");
  plait::default_engine().wait_all();
  if (rank == 0)
    std::printf(
        "halo: %d MPI ranks compute the inside of a plate while its edges travel.\n"
        "  After %d steps the plate is one process's.\n",
        world.size(), steps);
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  try {
    run(plait::mpi::Communicator(MPI_COMM_WORLD));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "halo: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
