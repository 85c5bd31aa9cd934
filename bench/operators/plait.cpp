// Plait's operators, with its default engine and settings.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "harness.h"
#include "operators/inputs.h"
#include "operators/timing.h"
#include "plait/ops.h"

namespace {

using plait::Array;
using Floats = std::vector<float>;

// Square matrices, and each as plain values.
struct Inputs {
  explicit Inputs(std::int64_t side)
      : n(side),
        a(bench::values(n * n, 1)),
        b(bench::values(n * n, 2)),
        x(plait::array(a, {n, n})),
        y(plait::array(b, {n, n})) {}

  // The sum of `count` of the values in `a`, `step` apart.
  [[nodiscard]] double sum(std::int64_t first, std::int64_t count, std::int64_t step) const {
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i) total += a[first + i * step];
    return total;
  }

  std::int64_t n;
  Floats a, b;
  Array x, y;
};

// Times `call` and the wait for its result, as the peers return finished results.
Floats timed(benchmark::State& state, const auto& call) {
  bench::time_calls(state, [&] { plait::default_engine().wait(call()); });
  return call().template to_vector<float>();
}

void check_close(double actual, double expected) {
  bench::check(std::abs(actual - expected) <= 1e-5 * std::abs(expected), "a wrong element");
}

// `expected(in, i)` is element `i` of what `call(in)` gives.
void add_operator(const std::string& name, std::int64_t side,
                  const std::function<Array(const Inputs&)>& call,
                  const std::function<double(const Inputs&, std::int64_t)>& expected) {
  bench::add(name, [=](benchmark::State& state) {
    const Inputs in(side);
    const Floats result = timed(state, [&] { return call(in); });
    for (std::int64_t i = 0; i < std::ssize(result); ++i) check_close(result[i], expected(in, i));
    state.SetLabel(bench::summary(result));
  })->Iterations(1);
}

void uniform(benchmark::State& state, std::int64_t side) {
  plait::Rng rng(7);
  const Floats result = timed(state, [&] { return rng.uniform({side, side}); });
  const double mean =
      std::accumulate(result.begin(), result.end(), 0.0) / static_cast<double>(side * side);
  bench::check(std::abs(mean - 0.5) < 0.01, "the mean is not near a half");
}

void sort(benchmark::State& state, std::int64_t side) {
  Floats values = bench::values(side * side, 1);
  const Array x = plait::array(values);
  const Floats result = timed(state, [&] { return plait::sort(x); });
  std::ranges::sort(values);
  bench::check(result == values, "not sorted");
  state.SetLabel(bench::summary(result));
}

void add_size(const std::string& size, std::int64_t side) {
  using In = const Inputs&;
  add_operator(
      "add/" + size, side, [](In in) { return in.x + in.y; },
      [](In in, auto i) { return in.a[i] + in.b[i]; });
  add_operator(
      "exp/" + size, side, [](In in) { return plait::exp(in.x); },
      [](In in, auto i) { return std::exp(in.a[i]); });
  add_operator(
      "sum/" + size, side, [](In in) { return plait::sum(in.x); },
      [](In in, auto) { return in.sum(0, in.n * in.n, 1); });
  add_operator(
      "row_sums/" + size, side, [](In in) { return plait::sum(in.x, 1); },
      [](In in, auto i) { return in.sum(i * in.n, in.n, 1); });
  add_operator(
      "column_sums/" + size, side, [](In in) { return plait::sum(in.x, 0); },
      [](In in, auto i) { return in.sum(i, in.n, in.n); });
  add_operator(
      "transposed_copy/" + size, side, [](In in) { return plait::copy(plait::transpose(in.x)); },
      [](In in, auto i) { return in.a[i % in.n * in.n + i / in.n]; });
  bench::add("uniform/" + size, [=](benchmark::State& state) {
    uniform(state, side);
  })->Iterations(1);
  bench::add("sort/" + size, [=](benchmark::State& state) { sort(state, side); })->Iterations(1);
}

void matmul(benchmark::State& state) {
  const Inputs in(1024);
  const Floats result = timed(state, [&] { return plait::matmul(in.x, in.y); });
  for (std::int64_t i = 0; i < std::ssize(result); i += 997) {
    double expected = 0;
    for (std::int64_t k = 0; k < in.n; ++k)
      expected += in.a[i / in.n * in.n + k] * in.b[k * in.n + i % in.n];
    check_close(result[i], expected);
  }
  state.SetLabel(bench::summary(result));
}

// Times `count` calls without a wait, from the first push until all are done.
void time_pushes(benchmark::State& state, int count, const auto& call) {
  const auto push_and_drain = [&] {
    for (int i = 0; i < count; ++i) call();
    plait::default_engine().wait_all();
  };
  bench::time_calls(state, push_and_drain, count);
}

void small_add(benchmark::State& state) {
  const Inputs in(4);
  const Array x = plait::array(in.a);
  const Array y = plait::array(in.b);
  Array last;
  time_pushes(state, 100'000, [&] { last = x + y; });
  state.SetLabel(bench::summary(last.to_vector<float>()));
}

void matching(benchmark::State& state) {
  plait::Rng rng(7);
  plait::Matching last;
  time_pushes(state, 10'000, [&] {
    last = plait::bipartite_matching(rng.uniform({10, 100}), {.threshold = 1e-12});
  });
  bench::check(std::ranges::count(last.rows.to_vector<std::int64_t>(), -1) == 0,
               "a row has no match");
}

// Each round makes a 64 MB temporary, so a loop that ran ahead unchecked would take 6.4 GB.
void accumulation(benchmark::State& state) {
  constexpr int rounds = 100;
  const Array x = plait::ones({128, 4096}, plait::DType::float32);
  const Array y = plait::ones_like(x);
  const Array w = plait::zeros({4096, 4096}, plait::DType::float32);
  for ([[maybe_unused]] const auto iteration : state) {
    state.SetIterationTime(bench::seconds([&] {
      for (int i = 0; i < rounds; ++i) w += plait::matmul(plait::transpose(x), y);
      plait::default_engine().wait(w);
    }));
  }
  state.counters["MB"] = bench::peak_megabytes();
  bench::check(plait::all(w == 128 * rounds).to_vector<bool>()[0], "a wrong element");
}

}  // namespace

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  add_size("64K", 256);
  add_size("16M", 4096);
  bench::add("matmul", matmul)->Iterations(1);
  bench::add("small_add", small_add)->Iterations(1);
  bench::add("matching", matching)->Iterations(1);
  bench::add("accumulation", accumulation)->Iterations(1);
  return bench::run();
}
