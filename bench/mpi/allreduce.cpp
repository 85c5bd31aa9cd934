// Allreduce on two ranks: through Plait, and with MPI's blocking and nonblocking calls. Every rank
// runs this program, and rank 0 reports.

#include <mpi.h>
#include <plait/mpi.h>
#include <plait/ops.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "harness.h"

namespace {

using Floats = std::vector<float>;

/// Arithmetic that takes about 0.4 ms a unit, and then sets the last element. It is compiled once,
/// so that every contender runs the same code.
[[gnu::noinline]] void compute(int units, float* last, float value) {
  double x = value;
  for (int i = 0; i < units * 200'000; ++i) x = x * 0.999 + 0.001;
  benchmark::DoNotOptimize(x);
  *last = value;
}

struct Workload {
  const char* name;
  int elements;
  int rounds;
  bool in_place = false;
  int layers = 1;
  /// The work before a layer's allreduce on one rank, and on the other. They swap halfway.
  int slow = 0;
  int fast = 0;
};

/// Layers of gradients, and their sums over the ranks.
struct Layers {
  Layers() = default;
  Layers(const Layers&) = delete;
  Layers& operator=(const Layers&) = delete;
  virtual ~Layers() = default;
  virtual void produce(int layer, int units, float value) = 0;
  virtual void reduce(int layer) = 0;
  virtual void wait() = 0;
  virtual Floats sum(int layer) = 0;
};

/// Memory from Plait's pool, whose huge pages would otherwise give it a head start.
class Pooled {
 public:
  explicit Pooled(const Floats& start)
      : owner_(plait::array(start, engine_)), lease_(owner_.lease<float>()) {}
  [[nodiscard]] std::span<float> floats() const {
    return {lease_.data(), static_cast<std::size_t>(owner_.size())};
  }

 private:
  plait::Engine engine_;  // Idle, and so without threads.
  plait::Array owner_;
  plait::HostLease<float> lease_;
};

class PlainLayers final : public Layers {
 public:
  PlainLayers(const Workload& work, const Floats& start, bool blocking)
      : requests_(blocking ? 0 : work.layers) {
    for (int i = 0; i < work.layers; ++i) {
      if (!work.in_place) gradients_.push_back(memory_.emplace_back(start).floats());
      sums_.push_back(memory_.emplace_back(start).floats());
    }
  }

  void produce(int layer, int units, float value) override {
    compute(units, &gradients_[layer].back(), value);
  }
  void reduce(int layer) override {
    const void* const in = gradients_.empty() ? MPI_IN_PLACE : gradients_[layer].data();
    float* const out = sums_[layer].data();
    const auto count = static_cast<int>(sums_[layer].size());
    if (requests_.empty()) {
      MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &requests_[layer]);
      int done = 0;  // MPI moves on only inside its calls.
      MPI_Testall(layer + 1, requests_.data(), &done, MPI_STATUSES_IGNORE);
    }
  }
  void wait() override {
    if (requests_.empty()) return;
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
  }
  Floats sum(int layer) override { return {sums_[layer].begin(), sums_[layer].end()}; }

 private:
  std::deque<Pooled> memory_;
  std::vector<std::span<float>> gradients_;
  std::vector<std::span<float>> sums_;
  std::vector<MPI_Request> requests_;
};

class PlaitLayers final : public Layers {
 public:
  PlaitLayers(const Workload& work, const Floats& start) {
    for (int i = 0; i < work.layers; ++i) {
      gradients_.push_back(plait::array(start));
      sums_.push_back(work.in_place ? gradients_.back() : plait::array(start));
    }
  }

  void produce(int layer, int units, float value) override {
    const plait::Array& x = gradients_[layer];
    engine_.push({writes(x), writes(pass_)}, [&x, units, value](plait::Context& context) {
      compute(units, x.data<float>(context) + x.size() - 1, value);
    });
  }
  void reduce(int layer) override { comm_.allreduce(gradients_[layer], sums_[layer]); }
  void wait() override { engine_.wait_all(); }
  Floats sum(int layer) override { return sums_[layer].to_vector<float>(); }

 private:
  plait::Engine& engine_ = plait::default_engine();
  plait::Var pass_ = engine_.var();  // Each layer needs the one before.
  plait::mpi::Communicator comm_{MPI_COMM_WORLD};
  std::vector<plait::Array> gradients_;
  std::vector<plait::Array> sums_;
};

void measure(benchmark::State& state, std::string_view contender, int rank, const Workload& work) {
  constexpr int exponent = -120;  // In place, each round doubles the values.
  const Floats start(work.elements, std::ldexp(static_cast<float>(rank + 1), exponent));
  std::unique_ptr<Layers> layers;
  if (contender == "plait") {
    layers = std::make_unique<PlaitLayers>(work, start);
  } else {
    layers = std::make_unique<PlainLayers>(work, start, contender == "blocking");
  }
  int done = 0;
  const auto round = [&] {
    const auto value = static_cast<float>(++done);
    for (int layer = 0; layer < work.layers; ++layer) {
      const bool slow = (2 * layer < work.layers) == (rank == 0);
      if (work.slow != 0) layers->produce(layer, slow ? work.slow : work.fast, value);
      layers->reduce(layer);
    }
    layers->wait();
  };
  for (int i = 0; i < work.rounds / 5; ++i) round();
  std::vector<double> samples(work.rounds);
  for ([[maybe_unused]] const auto iteration : state) {
    for (double& sample : samples) sample = bench::seconds(round);
    state.SetIterationTime(samples.back());
  }
  state.counters["us"] = bench::quantile(samples, 0.5) * 1e6;

  Floats expected(work.elements, std::ldexp(3.0F, exponent + (work.in_place ? done - 1 : 0)));
  if (work.slow != 0) expected.back() = static_cast<float>(2 * done);
  for (int layer = 0; layer < work.layers; ++layer) {
    bench::check(layers->sum(layer) == expected, "a wrong sum");
  }
}

/// Plait's time over `MPI_Allreduce`'s, taking turns in one process, so that the machine's slow
/// spells cancel.
void measure_paired(benchmark::State& state, int rank, const Workload& work) {
  constexpr int exponent = -120;
  const Floats start(work.elements, std::ldexp(static_cast<float>(rank + 1), exponent));
  PlaitLayers ours(work, start);
  PlainLayers plain(work, start, true);
  const auto time = [](Layers& layers) {
    return bench::seconds([&] {
      layers.reduce(0);
      layers.wait();
    });
  };
  std::vector<double> ratios(work.rounds);
  for ([[maybe_unused]] const auto iteration : state) {
    for (double& ratio : ratios) {
      const double mine = time(ours);
      ratio = mine / time(plain);
      state.SetIterationTime(mine);
    }
  }
  state.counters["x MPI_Allreduce"] = bench::quantile(ratios, 0.5);
  const Floats expected(work.elements,
                        std::ldexp(3.0F, exponent + (work.in_place ? work.rounds - 1 : 0)));
  bench::check(ours.sum(0) == expected && plain.sum(0) == expected, "a wrong sum");
}

/// The time for each of many small calls with one wait at the end: allreduces, or else sends that
/// all come before their receives.
void measure_queue(benchmark::State& state, bool plain, int rank, int count, bool sends) {
  std::optional<plait::mpi::Communicator> comm;
  if (!plain) comm.emplace(MPI_COMM_WORLD);
  const plait::Array x = plait::array(Floats{1});
  std::vector<plait::Array> outputs;
  for (int i = 0; i < count && !plain; ++i) outputs.push_back(plait::array(Floats{0}));
  const float one = 1;
  Floats results(count);
  std::vector<MPI_Request> requests(sends ? count : 0);
  MPI_Barrier(MPI_COMM_WORLD);

  const auto ours = [&] {
    for (int i = 0; i < count && sends; ++i) comm->send(x, 1 - rank);
    for (const plait::Array& out : outputs)
      sends ? comm->receive(out, 1 - rank) : comm->allreduce(x, out);
    plait::default_engine().wait_all();
  };
  const auto theirs = [&] {
    for (MPI_Request& request : requests)
      MPI_Isend(&one, 1, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    for (float& result : results) {
      sends ? MPI_Recv(&result, 1, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
            : MPI_Allreduce(&one, &result, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  };
  for ([[maybe_unused]] const auto iteration : state) {
    const double seconds = plain ? bench::seconds(theirs) : bench::seconds(ours);
    state.SetIterationTime(seconds);
    state.counters["us"] = seconds * 1e6 / count;
  }
  for (int i = 0; i < count && !plain; ++i) results[i] = outputs[i].item<float>();
  bench::check(results == Floats(count, sends ? 1 : 2), "a wrong result");
}

/// Rank 0's processor time in a second without a call, or in which rank 1 is late for one.
void measure_idleness(benchmark::State& state, int rank, bool pending) {
  PlaitLayers layers({.name = "", .elements = 1, .rounds = 1}, {1});
  for ([[maybe_unused]] const auto iteration : state) {
    const std::clock_t before = std::clock();
    if (rank == 0 && pending) layers.reduce(0);
    std::this_thread::sleep_for(std::chrono::seconds(1));
    state.counters["% of a core"] =
        100.0 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    state.SetIterationTime(1);
    if (rank != 0 || !pending) layers.reduce(0);
  }
  bench::check(layers.sum(0) == Floats{2}, "a wrong sum");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view contender =
      bench::initialize(argc, argv, {"plait", "blocking", "nonblocking"});
  int level = 0;
  MPI_Init_thread(&argc, &argv, contender == "plait" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &level);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  bench::check(rank == 0 || std::freopen("/dev/null", "w", stdout) != nullptr, "no /dev/null");

  for (const Workload work : {Workload{"4MB", 1 << 20, 200},
                              {"4MB_in_place", 1 << 20, 200, true},
                              {"small", 1, 5000},
                              {"even", 1 << 18, 15, false, 8, 4, 4},
                              {"uneven", 1 << 18, 15, false, 8, 7, 1}}) {
    bench::add(work.name, [=](benchmark::State& state) {
      measure(state, contender, rank, work);
    })->Iterations(1);
  }
  for (const Workload work :
       {Workload{"paired", 1 << 20, 200}, {"paired_in_place", 1 << 20, 200, true}}) {
    bench::add(work.name, [=](benchmark::State& state) {
      measure_paired(state, rank, work);
    })->Iterations(1);
  }
  for (const int count : {10'000, 100'000}) {
    for (const bool sends : {false, true}) {
      bench::add((sends ? "sends/" : "queued/") + std::to_string(count),
                 [=](benchmark::State& state) {
                   measure_queue(state, contender != "plait", rank, count, sends);
                 })
          ->Iterations(1);
    }
  }
  for (const bool pending : {false, true}) {
    bench::add(pending ? "pending" : "idle", [=](benchmark::State& state) {
      measure_idleness(state, rank, pending);
    })->Iterations(1);
  }
  const int status = bench::run();
  MPI_Finalize();
  return status;
}
