#include "mpi/flows.h"

#include <atomic>
#include <cstring>

namespace bench {
namespace {

std::atomic<std::int64_t> sent = 0;

void count_sent(int count, MPI_Datatype type) {
  int size = 0;
  MPI_Type_size(type, &size);
  sent += std::int64_t{count} * size;
}

tiles::Tile input(int side, const double* data) { return {const_cast<double*>(data), side}; }

}  // namespace

int rank() {
  int own = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &own);
  return own;
}

int ranks() {
  int count = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  check(count <= Stencil::count, "too many ranks");
  return count;
}

std::int64_t bytes_sent() { return sent; }

void factor(int side, double* a, Inputs /*in*/) { tiles::factor({a, side}); }

void solve(int side, double* a, Inputs in) { tiles::solve({a, side}, input(side, in[0])); }

void update(int side, double* a, Inputs in) {
  tiles::update({a, side}, input(side, in[0]), input(side, in[1]));
}

void update_diagonal(int side, double* a, Inputs in) {
  tiles::update_symmetric({a, side}, input(side, in[0]));
}

void diffuse(int side, double* next, Inputs in) {
  const std::ptrdiff_t n = side;
  for (std::ptrdiff_t i = 0; i < n; ++i, next += n) {
    const double* const row = in[0] + (i * n);
    const double* const up = i == 0 ? in[1] + ((n - 1) * n) : row - n;
    const double* const down = i + 1 == n ? in[2] : row + n;
    next[0] = (up[0] + down[0] + in[3][(i * n) + n - 1] + row[1]) / 4;
    for (std::ptrdiff_t j = 1; j + 1 < n; ++j)
      next[j] = (up[j] + down[j] + row[j - 1] + row[j + 1]) / 4;
    next[n - 1] = (up[n - 1] + down[n - 1] + row[n - 2] + in[4][i * n]) / 4;
  }
}

Tiles Cholesky::start() const {
  std::array<int, 2> grid = {};
  MPI_Dims_create(ranks(), 2, grid.data());
  tiles::Matrix matrix(order, side);
  Tiles made = {side};
  for (int i = 0; i < matrix.tiles(); ++i) {
    for (int j = 0; j <= i; ++j) {
      Block& block = made.blocks.emplace_back(side * side / 8);
      std::memcpy(block.data(), matrix.tile(i, j).data, block.size() * sizeof(Line));
      made.owners.push_back((i % grid[0] * grid[1]) + (j % grid[1]));
    }
  }
  return made;
}

Tiles Stencil::start() const {
  Tiles made = {side};
  for (int id = 0; id < 2 * count * count; ++id) {
    const auto heat = static_cast<double>(id * id % 17);
    made.blocks.emplace_back(side * side / 8, Line{{heat, 1, 2, 3, 4, 5, 6, 7}});
    made.owners.push_back(id / count % count * ranks() / count);
  }
  return made;
}

}  // namespace bench

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request* request) {
  bench::count_sent(count, type);
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  bench::count_sent(count, type);
  return PMPI_Issend(data, count, type, to, tag, comm, request);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
