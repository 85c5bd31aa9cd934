#pragma once

#include <cstddef>
#include <cstdint>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// Sorts runs of 4,096 keys, then merges them in pairs between two buffers, level by level. The
/// root of the tree is node 1, and the children of node `n` are `2 * n` and `2 * n + 1`.
class MergeSort {
 public:
  /// `runs` must be a power of two.
  explicit MergeSort(int runs);

  [[nodiscard]] std::size_t variables() const { return std::size_t{2} * runs_; }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    for (int node = runs_; node < 2 * runs_; ++node) {
      session.push(ids(), ids(node), [this, node] { sort(node); });
    }
    for (int level = runs_ / 2; level > 0; level /= 2) {
      for (int node = level; node < 2 * level; ++node) {
        session.push(ids(2 * node, (2 * node) + 1), ids(node), [this, node] { merge(node); });
      }
    }
  }

 private:
  [[nodiscard]] std::span<std::uint32_t> keys_of(int node) const;
  void sort(int node);
  void merge(int node);

  int runs_;
  std::size_t size_;
  Buffer<std::uint32_t> keys_;
};

}  // namespace bench
