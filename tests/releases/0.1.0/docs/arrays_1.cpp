#include <plait/plait.h>

#include <cassert>

int main() {
  const plait::Array scores = plait::array<double>({.5, .6, .1, .2, .3, .4}, {3, 2});
  const auto [rows, cols] = plait::bipartite_matching(scores, {.threshold = 1e-12});
  assert((rows.to_vector<std::int64_t>() == std::vector<std::int64_t>{1, -1, 0}));
}
