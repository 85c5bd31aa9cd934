// Plain C++ rivals: the system's OpenBLAS on its own threads, and matching by sorting.

#include <cblas.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "harness.h"
#include "operators/inputs.h"
#include "operators/timing.h"

namespace {

void matmul(benchmark::State& state) {
  constexpr int n = 1024;
  const std::vector a = bench::values(n * n, 1);
  const std::vector b = bench::values(n * n, 2);
  std::vector<float> product(a.size());
  bench::time_calls(state, [&] {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a.data(), n, b.data(), n, 0,
                product.data(), n);
  });
  state.SetLabel(bench::summary(product));
}

void matching(benchmark::State& state) {
  constexpr int rounds = 10'000;
  constexpr int n = 10;
  constexpr int m = 100;
  std::mt19937 generator(7);
  std::vector<float> scores(n * m);
  std::vector<int> cells(scores.size());
  std::vector<int> rows;
  std::vector<int> cols;
  const auto match = [&] {
    for (float& score : scores) score = static_cast<float>(generator() >> 8) * 0x1p-24F;
    std::iota(cells.begin(), cells.end(), 0);
    std::ranges::stable_sort(cells, [&](int a, int b) { return scores[a] > scores[b]; });
    rows.assign(n, -1);
    cols.assign(m, -1);
    for (const int cell : cells) {
      if (scores[cell] <= 1e-12F) break;
      if (rows[cell / m] >= 0 || cols[cell % m] >= 0) continue;
      rows[cell / m] = cell % m;
      cols[cell % m] = cell / m;
    }
    bench::check(std::ranges::count(rows, -1) == 0, "a row has no match");
  };
  bench::time_calls(
      state,
      [&] {
        for (int i = 0; i < rounds; ++i) match();
      },
      rounds);
}

}  // namespace

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  bench::add("matmul", matmul)->Iterations(1);
  bench::add("matching", matching)->Iterations(1);
  return bench::run();
}
