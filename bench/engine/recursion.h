#pragma once

// Recursive programs, written once for any group of children. An adapter provides a `Scope`, which
// each child is given, and a `Group` made from one, with `run(child)` and `wait()`.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "engine/programs/data.h"
#include "engine/workloads.h"

namespace bench {

template <class Group>
struct Recursion {
  using Scope = typename Group::Scope;

  static std::int64_t fibonacci(Scope& scope, int n) {
    if (n < 2) return n;
    std::int64_t left = 0;
    Group group(scope);
    group.run([&left, n](Scope& child) { left = fibonacci(child, n - 1); });
    const std::int64_t right = fibonacci(scope, n - 2);
    group.wait();
    return left + right;
  }

  /// The masks have a bit for each column of the next row that is under attack.
  static std::int64_t queens(Scope& scope, unsigned all, unsigned down, unsigned left,
                             unsigned right) {
    if (down == all) return 1;
    std::array<std::int64_t, 16> counts = {};
    Group group(scope);
    for (unsigned free = all & ~(down | left | right); free != 0; free &= free - 1) {
      const unsigned bit = free & -free;
      group.run([=, &count = counts[std::countr_zero(bit)]](Scope& child) {
        count = queens(child, all, down | bit, (left | bit) << 1U, (right | bit) >> 1U);
      });
    }
    group.wait();
    return std::reduce(counts.begin(), counts.end());
  }

  static void quicksort(Scope& scope, std::span<std::uint32_t> keys) {
    if (keys.size() <= 256) return void(std::ranges::sort(keys));
    const std::uint32_t pivot = keys[keys.size() / 2];
    const auto rest = std::ranges::partition(keys, [=](std::uint32_t key) { return key < pivot; });
    const std::span lower(keys.begin(), rest.begin());
    const std::span upper(
        std::ranges::partition(rest, [=](std::uint32_t key) { return key == pivot; }));
    Group group(scope);
    group.run([lower](Scope& child) { quicksort(child, lower); });
    quicksort(scope, upper);
    group.wait();
  }
};

/// `enter(root)` calls `root(scope)` where groups can be made, and returns when that has.
template <class Group>
void add_recursion(auto enter) {
  using Programs = Recursion<Group>;
  const auto add_count = [enter](const std::string& name, std::int64_t expected, auto count) {
    add("recursion/" + name, [=](benchmark::State& state) {
      report_milliseconds(state, [&] {
        std::int64_t found = 0;
        const double taken = seconds([&] { enter([&](auto& scope) { found = count(scope); }); });
        check(found == expected, "a recursion's count is wrong");
        return taken;
      });
      state.counters["MB"] = peak_megabytes();
    })->Iterations(3);
  };
  add_count("fibonacci_28", 317'811, [](auto& scope) { return Programs::fibonacci(scope, 28); });
  add_count("fibonacci_33", 3'524'578, [](auto& scope) { return Programs::fibonacci(scope, 33); });
  add_count("queens_13", 73'712,
            [](auto& scope) { return Programs::queens(scope, (1U << 13U) - 1, 0, 0, 0); });

  add("recursion/quicksort", [enter](benchmark::State& state) {
    std::vector<std::uint32_t> keys(4 << 20);
    fill_with_noise(keys);
    std::vector<std::uint32_t> expected = keys;
    std::ranges::sort(expected);
    report_milliseconds(state, [&] {
      fill_with_noise(keys);
      const double taken =
          seconds([&] { enter([&](auto& scope) { Programs::quicksort(scope, keys); }); });
      check(keys == expected, "the keys are not sorted");
      return taken;
    });
  })->Iterations(3);
}

}  // namespace bench
