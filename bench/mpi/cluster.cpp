// The flows on a `Cluster`, and with transfers placed by hand: on a `Communicator` ("messages"),
// and in plain MPI on one thread ("mpi").

#include <plait/mpi.h>
#include <plait/ops.h>

#include "mpi/flows.h"

namespace {

using bench::Block;
using bench::Tiles;

class OnCluster {
 public:
  explicit OnCluster(const Tiles& tiles) {
    for (std::size_t id = 0; id < tiles.blocks.size(); ++id)
      values_.push_back(
          cluster_.value(tiles.owners[id], [&tiles, id] { return tiles.blocks[id]; }));
    cluster_.wait_all();
  }

  template <auto kernel, class... Ids>
  void run(int side, int written, Ids... read) {
    const auto body = [side](Block& out, const auto&... blocks) {
      const std::array<const double*, sizeof...(Ids)> in = {blocks.front().at...};
      kernel(side, out.front().at, in.data());
    };
    cluster_.submit(body, plait::writes(values_[written]), plait::reads(values_[read])...);
  }
  void finish() { cluster_.wait_all(); }

  /// Every rank must make the same calls, so it looks at all the tiles at once.
  void expose() {
    data_.resize(values_.size());
    for (std::size_t id = 0; id < values_.size(); ++id) {
      cluster_.submit([this, id](const Block& block) { data_[id] = block.front().at; },
                      plait::reads(values_[id]));
    }
    cluster_.wait_all();
  }
  [[nodiscard]] const double* tile(int id) const { return data_[id]; }

 private:
  plait::mpi::Cluster cluster_{MPI_COMM_WORLD};
  std::vector<plait::mpi::Value<Block>> values_;
  std::vector<const double*> data_;
};

class OnCommunicator {
 public:
  explicit OnCommunicator(const Tiles& tiles) {
    for (const Block& block : tiles.blocks) {
      const plait::Array& array = arrays_.emplace_back(
          plait::empty({std::int64_t{tiles.side} * tiles.side}, plait::DType::float64));
      const plait::HostLease<double> lease = array.lease<double>();
      data_.push_back(lease.data());
      std::copy_n(block.front().at, array.size(), lease.data());
    }
  }

  template <auto kernel, class... Ids>
  void run(int side, int written, Ids... read) {
    const std::array<const double*, sizeof...(Ids)> in = {data_[read]...};
    engine_.push({writes(arrays_[written]), reads(arrays_[read])...},
                 [side, out = data_[written], in] { kernel(side, out, in.data()); });
  }
  void send(int id, int to) { comm_.send(arrays_[id], to); }
  void receive(int id, int from) { comm_.receive(arrays_[id], from); }
  void finish() { engine_.wait_all(); }
  [[nodiscard]] const double* tile(int id) const { return data_[id]; }

 private:
  plait::Engine& engine_ = plait::default_engine();
  plait::mpi::Communicator comm_{MPI_COMM_WORLD};
  std::vector<plait::Array> arrays_;
  std::vector<double*> data_;
};

/// It waits for a tile's transfer only when a kernel needs that.
class OnMpi {
 public:
  explicit OnMpi(const Tiles& tiles)
      : serial_{tiles.blocks},
        count_(tiles.side * tiles.side),
        receives_(tiles.blocks.size(), MPI_REQUEST_NULL),
        sends_(tiles.blocks.size()) {}

  template <auto kernel, class... Ids>
  void run(int side, int written, Ids... read) {
    (await(receives_[read]), ...);
    await_sends(written);
    serial_.run<kernel>(side, written, read...);
  }
  void send(int id, int to) {
    MPI_Isend(tile(id), count_, MPI_DOUBLE, to, 0, MPI_COMM_WORLD, &sends_[id].emplace_back());
  }
  void receive(int id, int from) {
    await(receives_[id]);
    MPI_Irecv(tile(id), count_, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, &receives_[id]);
  }
  void finish() {
    for (int id = 0; id < std::ssize(sends_); ++id) {
      await(receives_[id]);
      await_sends(id);
    }
  }
  [[nodiscard]] double* tile(int id) { return serial_.blocks[id].front().at; }

 private:
  static void await(MPI_Request& request) {
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it started in an earlier call.
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  void await_sends(int id) {
    std::ranges::for_each(sends_[id], await);
    sends_[id].clear();
  }

  bench::SerialRuntime serial_;
  int count_;
  std::vector<MPI_Request> receives_;
  std::vector<std::vector<MPI_Request>> sends_;
};

/// Rank 0's time for an operation of three values that is all rank 1's, which waits meanwhile.
void measure_passing(benchmark::State& state) {
  constexpr int count = 500'000;
  plait::mpi::Cluster cluster(MPI_COMM_WORLD);
  const auto one = [] { return 1; };
  const std::array values = {cluster.value(1, one), cluster.value(1, one), cluster.value(1, one)};
  const auto loop = [&] {
    for (int i = 0; i < count; ++i) {
      cluster.submit([](int a, int b, int& sum) { sum += a + b; }, plait::reads(values[0]),
                     plait::reads(values[1]), plait::writes(values[2]));
    }
  };
  for ([[maybe_unused]] const auto iteration : state) {
    if (cluster.rank() == 1) MPI_Barrier(MPI_COMM_WORLD);
    const double seconds = bench::seconds(loop);
    if (cluster.rank() != 1) MPI_Barrier(MPI_COMM_WORLD);
    state.SetIterationTime(seconds);
    state.counters["ns/op"] = seconds * 1e9 / count;
  }
  bench::check(values[2].get() == 1 + (2 * count), "a wrong sum");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view contender = bench::initialize(argc, argv, {"cluster", "messages", "mpi"});
  int level = 0;
  MPI_Init_thread(&argc, &argv, contender == "mpi" ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                  &level);
  if (contender == "cluster") bench::add_flows<OnCluster>();
  if (contender == "messages") bench::add_flows<OnCommunicator>();
  if (contender == "mpi") bench::add_flows<OnMpi>();
  if (contender == "cluster") bench::add("passing", measure_passing)->Iterations(1);
  const int status = bench::run();
  MPI_Finalize();
  return status;
}
