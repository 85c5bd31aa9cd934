#pragma once

// The dependency patterns. Each calls `emit(reads, write)` once an operation, and is inlined into
// the runtime's loop, so that it adds about a nanosecond.

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tiles.h"

namespace bench {

/// The number of a variable.
using Id = std::uint16_t;

template <std::size_t count>
using Ids = std::array<Id, count>;

constexpr auto ids(auto... numbers) { return Ids<sizeof...(numbers)>{static_cast<Id>(numbers)...}; }

struct Chain {
  static constexpr const char* name = "chain";
  static constexpr std::size_t variables = 1;
  int operations;

  void operator()(const auto& emit) const {
    for (int i = 0; i < operations; ++i) emit(ids(), ids(0));
  }
};

struct Independent {
  static constexpr const char* name = "independent";
  static constexpr std::size_t variables = 1024;
  int operations;

  void operator()(const auto& emit) const {
    for (int i = 0; i < operations; ++i) emit(ids(), ids(i % int{variables}));
  }
};

/// One write, then 64 operations that read it and each write their own variable.
struct Fanout {
  static constexpr const char* name = "fanout";
  static constexpr std::size_t variables = 65;
  int operations;

  void operator()(const auto& emit) const {
    for (int round = 0; round < operations / int{variables}; ++round) {
      emit(ids(), ids(0));
      for (std::size_t i = 1; i < variables; ++i) emit(ids(0), ids(i));
    }
  }
};

/// A double-buffered ring: each point reads itself and its neighbours from the step before.
struct Stencil {
  static constexpr const char* name = "stencil";
  static constexpr int width = 16;
  static constexpr std::size_t variables = std::size_t{2} * width;
  int operations;

  void operator()(const auto& emit) const {
    for (int step = 0; step < operations / width; ++step) {
      const int from = (step % 2) * width;
      for (int i = 0; i < width; ++i) {
        emit(ids(from + ((i + width - 1) % width), from + i, from + ((i + 1) % width)),
             ids(width - from + i));
      }
    }
  }
};

/// Three reads and a write, all different, drawn beforehand.
class Random {
 public:
  static constexpr const char* name = "random";
  static constexpr std::size_t variables = 256;

  explicit Random(int operations) : draws_(static_cast<std::size_t>(operations)) {
    std::mt19937 generator(1);
    std::array<std::uint8_t, variables> deck{};
    std::iota(deck.begin(), deck.end(), 0);
    for (auto& draw : draws_) {
      for (std::size_t i = 0; i < draw.size(); ++i) {
        std::swap(deck[i], deck[i + (generator() % (variables - i))]);
        draw[i] = deck[i];
      }
    }
  }

  void operator()(const auto& emit) const {
    for (const auto& draw : draws_) emit(ids(draw[0], draw[1], draw[2]), ids(draw[3]));
  }

 private:
  std::vector<std::array<std::uint8_t, 4>> draws_;
};

/// Calls `emit(reads, write, kernel)` for each step of a factorisation with `side` tiles a side.
/// The kernel takes the written tile, then the read ones.
void cholesky_steps(int side, const auto& emit) {
  const auto at = [](int i, int j) { return tiles::Matrix::index(i, j); };
  for (int k = 0; k < side; ++k) {
    emit(ids(), ids(at(k, k)), [](auto... tile) { tiles::factor(tile...); });
    for (int i = k + 1; i < side; ++i) {
      emit(ids(at(k, k)), ids(at(i, k)), [](auto... tile) { tiles::solve(tile...); });
    }
    for (int i = k + 1; i < side; ++i) {
      for (int j = k + 1; j < i; ++j) {
        emit(ids(at(i, k), at(j, k)), ids(at(i, j)), [](auto... tile) { tiles::update(tile...); });
      }
      emit(ids(at(i, k)), ids(at(i, i)), [](auto... tile) { tiles::update_symmetric(tile...); });
    }
  }
}

/// The accesses of the largest factorisation that has no more than the given operations.
struct Cholesky {
  static constexpr const char* name = "cholesky";
  int side = 0;
  std::size_t variables;

  explicit Cholesky(int operations) {
    while ((side + 1) * (side + 2) * (side + 3) / 6 <= operations) ++side;
    variables = tiles::Matrix::index(side, 0);
  }

  void operator()(const auto& emit) const {
    cholesky_steps(side, [&](auto reads, auto write, auto /*kernel*/) { emit(reads, write); });
  }
};

/// Calls `visit.template operator()<Stream>()` for the six streams.
void for_each_stream(const auto& visit) {
  visit.template operator()<Chain>();
  visit.template operator()<Independent>();
  visit.template operator()<Fanout>();
  visit.template operator()<Stencil>();
  visit.template operator()<Random>();
  visit.template operator()<Cholesky>();
}

}  // namespace bench
