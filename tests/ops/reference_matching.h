#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace plait::testing {

/// Greedy matching as it is defined: sort the cells that pass the threshold, then scan them.
inline std::pair<std::vector<std::int64_t>, std::vector<std::int64_t>> reference_matching(
    std::span<const double> scores, std::size_t n, std::size_t m, double threshold,
    bool ascending = false, std::int64_t topk = -1) {
  const auto better = [&](double a, double b) { return ascending ? a < b : a > b; };
  std::vector<std::size_t> cells;
  for (std::size_t cell = 0; cell < n * m; ++cell) {
    if (better(scores[cell], threshold)) cells.push_back(cell);
  }
  std::ranges::sort(cells, [&](std::size_t a, std::size_t b) {
    return scores[a] == scores[b] ? a < b : better(scores[a], scores[b]);
  });
  std::vector<std::int64_t> rows(n, -1);
  std::vector<std::int64_t> cols(m, -1);
  for (std::int64_t taken = 0; const std::size_t cell : cells) {
    if (rows[cell / m] >= 0 || cols[cell % m] >= 0) continue;
    rows[cell / m] = static_cast<std::int64_t>(cell % m);
    cols[cell % m] = static_cast<std::int64_t>(cell / m);
    if (++taken == topk) break;
  }
  return {rows, cols};
}

}  // namespace plait::testing
