#pragma once

// Every rank runs the same tests in the same order. None may leave a test early, so they use
// EXPECT and never ASSERT.

#include <gmock/gmock.h>
#include <mpi.h>
#include <plait/mpi.h>
#include <plait/plait.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/gates.h"

namespace plait::testing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Ints = std::vector<std::int64_t>;

/// Starts MPI if it is not running.
MPI_Comm world();

inline Ints ints(const Array& x) { return astype(x, DType::int64).to_vector<std::int64_t>(); }

inline std::string failure_of(const Array& x) {
  return thrown_by<OpError>([&] { x.engine().wait(x); });
}

/// Each test has its own engine and communicator, and leaves no failure unreported.
struct Ranks : ::testing::Test {
  void TearDown() override { engine.wait_all(); }

  Array number(std::int64_t value) { return array<std::int64_t>({value}, engine); }
  Array range(std::int64_t count) { return arange(count, DType::int64, engine); }
  Array blank(const Shape& shape) { return zeros(shape, DType::int64, engine); }

  Engine engine;
  mpi::Communicator comm{world()};
  int rank = comm.rank();
  int size = comm.size();
  int last = size - 1;
  int next = (rank + 1) % size;
  int previous = (rank + last) % size;
  int rank_sum = size * last / 2;
};

/// As `Ranks`, with a cluster.
struct OnCluster : ::testing::Test {
  /// A value on a rank that counts round them.
  template <class T>
  mpi::Value<T> on(int place, const T& initial) {
    return cluster.value(place % size, [initial] { return initial; });
  }
  /// What this rank's engine has yet to report.
  std::string unreported() {
    return thrown_by<OpError>([&] { engine.wait_all(); });
  }

  Engine engine;
  mpi::Cluster cluster{world(), engine, {.copies = 4}};
  int rank = cluster.rank();
  int size = cluster.size();
  int last = size - 1;
};

}  // namespace plait::testing
