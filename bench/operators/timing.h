#pragma once

// How an operator is timed and its result summarised. peers.py does both the same way.

#include <array>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

#include "harness.h"

namespace bench {

/// Calls `action` for a tenth of a second to warm up, and then for three tenths and at least three
/// times. The counters are the median time, shared among `calls`.
void time_calls(benchmark::State& state, const auto& action, int calls = 1) {
  for (double spent = 0; spent < 0.1;) spent += seconds(action);
  std::vector<double> samples;
  for ([[maybe_unused]] const auto iteration : state) {
    double spent = 0;
    while (spent < 0.3 || samples.size() < 3) spent += samples.emplace_back(seconds(action));
    state.SetIterationTime(spent);
  }
  const double each = quantile(samples, 0.5) / calls;
  state.counters["ns"] = each * 1e9;
  state.counters["us"] = each * 1e6;
}

/// The size and a weighted mean, which every contender must agree on.
inline std::string summary(std::span<const float> result) {
  double total = 0;
  for (std::size_t i = 0; i < result.size(); ++i)
    total += result[i] * static_cast<double>(i % 7 + 1);
  std::array<char, 64> text;
  std::snprintf(text.data(), text.size(), "%zu: %.3e", result.size(),
                total / static_cast<double>(result.size()));
  return text.data();
}

}  // namespace bench
