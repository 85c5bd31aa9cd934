#include "merge_sort.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace bench {

MergeSort::MergeSort(int runs) : runs_(runs), size_(runs * std::size_t{4096}), keys_(2 * size_) {}

void MergeSort::reset() { fill_with_noise(keys_.all()); }

std::uint64_t MergeSort::result() const { return hash_bytes(std::as_bytes(keys_of(1))); }

std::span<std::uint32_t> MergeSort::keys_of(int node) const {
  const auto number = static_cast<std::size_t>(node);
  const std::size_t level = std::bit_floor(number);
  const std::size_t buffer = std::bit_width(number) % 2;
  return keys_.part((buffer * level) + number - level, size_ / level);
}

[[gnu::noinline]] void MergeSort::sort(int node) { std::ranges::sort(keys_of(node)); }

[[gnu::noinline]] void MergeSort::merge(int node) {
  std::ranges::merge(keys_of(2 * node), keys_of((2 * node) + 1), keys_of(node).begin());
}

void MergeSort::in_loops(Loops& loops) {
  loops.for_each(runs_, [&](int i) { sort(runs_ + i); });
  for (int level = runs_ / 2; level > 0; level /= 2) {
    loops.for_each(level, [&](int i) { merge(level + i); });
  }
}

// A thread sorts a subtree depth first, within its cache, and the second of two to finish merges
// them. The subtrees are equal and as few as will keep every thread busy, so that the long merges
// near the root run side by side.
void MergeSort::by_hand(Team& team) {
  const auto threads = static_cast<unsigned>(team.size());
  const unsigned wanted = std::has_single_bit(threads) ? threads : 8 * std::bit_ceil(threads);
  const int subtrees = std::min(runs_, static_cast<int>(wanted));
  const int width = runs_ / subtrees;
  std::vector<Counter> children_done(runs_);
  team.share(subtrees, [&](int i) {
    // The halves take turns, so that both are ready for their last merges at the same time.
    const int subtree = (i / 2) + ((i % 2) * (subtrees / 2));
    for (int leaf = runs_ + (subtree * width); leaf < runs_ + ((subtree + 1) * width); ++leaf) {
      sort(leaf);
      for (int node = leaf / 2; node > 0 && children_done[node].take() == 1; node /= 2) merge(node);
    }
  });
}

}  // namespace bench
