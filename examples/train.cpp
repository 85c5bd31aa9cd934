// Data-parallel training of a small network. Each rank computes the gradients of its share of the
// samples, and an allreduce sums them while the backward pass goes on. The weights come out as if
// one process had seen all the samples, which the program checks.
//
//   mpiexec -n 4 train

#include <mpi.h>
#include <plait/mpi.h>
#include <plait/plait.h>

#include <cstdio>
#include <exception>
#include <functional>
#include <stdexcept>

namespace {

using plait::Array;

constexpr std::int64_t samples = 512;
constexpr std::int64_t features = 16;
constexpr std::int64_t width = 32;
constexpr int steps = 100;
constexpr double rate = 0.05 / samples;

Array random_matrix(plait::Rng& rng, std::int64_t rows, std::int64_t cols, double stddev) {
  return rng.normal({rows, cols}, {.stddev = stddev, .dtype = plait::DType::float64});
}

struct Network {
  explicit Network(plait::Rng rng)
      : first(random_matrix(rng, features, width, 0.25)),
        second(random_matrix(rng, width, 1, 0.25)) {}

  [[nodiscard]] Array hidden(const Array& x) const { return tanh(matmul(x, first)); }
  [[nodiscard]] Array predict(const Array& x) const { return matmul(hidden(x), second); }
  [[nodiscard]] double loss(const Array& x, const Array& y) const {
    return mean(pow(predict(x) - y, 2)).item<double>();
  }

  /// Gradient descent on the squared error. `total` sums a gradient over all who train.
  void train(const Array& x, const Array& y,
             const std::function<Array(const Array&)>& total) const {
    for (int step = 0; step < steps; ++step) {
      const Array h = hidden(x);
      const Array error = matmul(h, second) - y;
      const Array second_gradient = total(matmul(transpose(h), error));
      // The first layer's gradient does not need that sum, so it is computed while the sum travels.
      const Array back = matmul(error, transpose(second)) * (1 - h * h);
      first -= rate * total(matmul(transpose(x), back));
      second -= rate * second_gradient;
    }
  }

  Array first;
  Array second;
};

void run() {
  const plait::mpi::Communicator comm(MPI_COMM_WORLD);
  plait::Rng rng(1);
  const Array x = random_matrix(rng, samples, features, 1);
  const Array y = Network(plait::Rng(2)).predict(x);

  // Every rank draws different weights, and then takes those of rank 0.
  const Network shared(plait::Rng(3 + comm.rank()));
  comm.broadcast(shared.first, 0);
  comm.broadcast(shared.second, 0);
  const plait::Slice mine = {.start = comm.rank(), .step = comm.size()};
  shared.train(slice(x, mine), slice(y, mine), [&](const Array& g) { return comm.allreduce(g); });

  const Network alone(plait::Rng(3));
  const double before = alone.loss(x, y);
  alone.train(x, y, [](const Array& g) { return g; });

  const Array gap =
      maximum(max(abs(shared.first - alone.first)), max(abs(shared.second - alone.second)));
  const auto difference =
      comm.allreduce(gap, {.reduction = plait::mpi::Reduction::max}).item<double>();
  const double after = shared.loss(x, y);
  if (!(difference < 1e-12)) throw std::runtime_error("the weights differ from one process's");
  if (!(after < before / 10)) throw std::runtime_error("the network has not learnt");
  if (comm.rank() == 0) {
    std::printf(
        "train: %d MPI ranks learn together, and sum gradients as they become ready.\n"
        "  The loss fell from %.4f to %.4f, and the weights are one process's, within %.0e.\n",
        comm.size(), before, after, difference);
  }
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  int status = 0;
  try {
    run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "train: %s\n", error.what());
    status = 1;
  }
  MPI_Finalize();
  return status;
}
