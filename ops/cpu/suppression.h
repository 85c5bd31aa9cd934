#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/box_tree.h"
#include "portable/box.h"

namespace plait::detail {

/// Non-maximum suppression of one row-major matrix of boxes.
template <class T>
class Suppressor {
 public:
  static constexpr std::size_t outside_tree = SIZE_MAX;

  struct Candidate {
    Box<T> box;
    T score;
    T group;  ///< Only equals suppress each other, so NaN stands alone.
    std::int64_t row;
    std::size_t node = outside_tree;
  };
  using Node = BoxTree<T>::Node;

  /// `valid` is the score threshold, rounded.
  Suppressor(const NmsOptions& options, T valid, std::int64_t width)
      : options_(options), valid_(valid), width_(width) {}

  /// Both fill what the survivors leave with -1. `scratch` and `nodes` have a place for each row.
  void write_rows(T* result, const T* boxes, std::span<Candidate> scratch,
                  std::span<Node> nodes) const {
    T* next = result;
    for (const Candidate& survivor : suppress(boxes, scratch, nodes)) {
      std::copy_n(boxes + survivor.row * width_, width_, next);
      if (options_.out_format != options_.in_format) {
        survivor.box.write(next + options_.coord_start, options_.out_format);
      }
      next += width_;
    }
    std::fill(next, result + std::ssize(scratch) * width_, -1);
  }
  void write_indices(std::int64_t* result, const T* boxes, std::span<Candidate> scratch,
                     std::span<Node> nodes) const {
    std::fill_n(result, scratch.size(), -1);
    std::ranges::transform(suppress(boxes, scratch, nodes), result, &Candidate::row);
  }

 private:
  // The survivors, best first.
  std::span<Candidate> suppress(const T* boxes, std::span<Candidate> scratch,
                                std::span<Node> nodes) const {
    const std::span<Candidate> candidates = best(boxes, scratch);
    const auto grouped =
        std::ranges::partition(candidates, [](const Candidate& c) { return std::isnan(c.group); });
    std::ranges::sort(grouped, [](const Candidate& a, const Candidate& b) {
      return a.group == b.group ? before(a, b) : a.group < b.group;
    });
    auto kept = grouped.begin();
    for (auto first = kept; first != candidates.end();) {
      const auto last = std::find_if(first, candidates.end(),
                                     [&](const Candidate& c) { return c.group != first->group; });
      for (const Candidate& survivor : survivors({first, last}, nodes)) *kept++ = survivor;
      first = last;
    }
    const std::span<Candidate> ranked(candidates.begin(), kept);
    if (!std::ranges::is_sorted(ranked, before)) std::ranges::sort(ranked, before);
    return ranked;
  }

  // Plain comparisons are quickest while few boxes survive, or the first few suppress the rest. A
  // tree takes over once they have cost this many for each box, which is a fraction of its own
  // price.
  static constexpr std::size_t plain_comparisons = 64;

  static constexpr auto before = [](const Candidate& a, const Candidate& b) {
    return a.score == b.score ? a.row < b.row : a.score > b.score;
  };

  // The candidates, in no order.
  std::span<Candidate> best(const T* boxes, std::span<Candidate> scratch) const {
    const bool classes = options_.id_index >= 0;
    auto end = scratch.begin();
    for (std::int64_t row = 0; row < std::ssize(scratch); ++row) {
      const T* fields = boxes + row * width_;
      const T score = fields[options_.score_index];
      const T id = classes ? std::trunc(fields[options_.id_index]) : 0;
      if (score > valid_ && !(classes && id == static_cast<T>(options_.background_id))) {
        *end++ = {Box<T>::at(fields + options_.coord_start, options_.in_format), score,
                  options_.force_suppress ? 0 : id, row};
      }
    }
    if (options_.topk > 0 && options_.topk < end - scratch.begin()) {
      std::nth_element(scratch.begin(), scratch.begin() + options_.topk, end, before);
      end = scratch.begin() + options_.topk;
    }
    return {scratch.begin(), end};
  }

  // Moves the survivors of one group, which is sorted best first, to its front. Under a negative
  // limit only one survives, so that never reaches the tree.
  [[nodiscard]] std::span<Candidate> survivors(std::span<Candidate> group,
                                               std::span<Node> nodes) const {
    const auto limit = static_cast<T>(options_.overlap_thresh);
    std::size_t kept = 0;
    for (std::size_t i = 0, compared = 0; i < group.size(); ++i) {
      if (compared > plain_comparisons * group.size()) {
        const auto end = std::shift_left(group.begin() + kept, group.end(), i - kept);
        return many_survivors({group.begin(), end}, nodes, limit);
      }
      const Box<T> box = group[i].box;
      std::size_t better = 0;
      while (better < kept && !(iou(group[better].box, box) > limit)) ++better;
      compared += better;
      if (better == kept) group[kept++] = group[i];
    }
    return group.first(kept);
  }

  static std::span<Candidate> many_survivors(std::span<Candidate> group, std::span<Node> nodes,
                                             T limit) {
    std::size_t count = 0;
    for (std::size_t i = 0; i < group.size(); ++i) {
      if (BoxTree<T>::holds(group[i].box)) nodes[count++] = {.box = group[i].box, .tag = i};
    }
    BoxTree<T> tree(nodes.first(count));
    for (std::size_t node = 0; node < count; ++node) group[nodes[node].tag].node = node;

    std::size_t kept = 0;
    for (const Candidate& candidate : group) {
      if (candidate.node != outside_tree) {
        if (tree.overlaps(candidate.box, limit)) continue;
        tree.mark(candidate.node);
      }
      group[kept++] = candidate;
    }
    return group.first(kept);
  }

  NmsOptions options_;
  T valid_;
  std::int64_t width_;
};

}  // namespace plait::detail
