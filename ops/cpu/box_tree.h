#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>

#include "portable/box.h"

namespace plait::detail {

/// A k-d tree over boxes that are all known in advance. They are marked one by one, and a search
/// visits only the branches whose marked boxes come near the one that is sought.
template <class T>
class BoxTree {
 public:
  struct Node {
    Box<T> box;
    std::size_t tag;  ///< The caller's.
    bool marked = false;
    Box<T> bounds = {far, far, -far, -far};  ///< Of the marked boxes in this branch.
  };

  /// Whether a tree can hold the box. Any other has an IoU of 0 with every box.
  [[nodiscard]] static bool holds(const Box<T>& box) {
    return box.left < box.right && box.top < box.bottom && std::isfinite(box.area());
  }

  /// Reorders the nodes, so that each branch is a range with its root in the middle.
  explicit BoxTree(std::span<Node> nodes) : nodes_(nodes) { arrange(nodes); }

  void mark(std::size_t position) {
    const Box<T> box = nodes_[position].box;
    nodes_[position].marked = true;
    for (std::size_t begin = 0, end = nodes_.size(); begin <= position && position < end;) {
      const std::size_t root = begin + (end - begin) / 2;
      nodes_[root].bounds = around(nodes_[root].bounds, box);
      if (position <= root) end = root;
      if (position >= root) begin = root + 1;
    }
  }

  /// Whether the IoU of `box` with some marked box is above `limit`, which must not be negative.
  [[nodiscard]] bool overlaps(const Box<T>& box, T limit) const {
    return overlaps(nodes_, box, limit);
  }

 private:
  static constexpr T far = std::numeric_limits<T>::infinity();

  static Box<T> around(const Box<T>& a, const Box<T>& b) {
    return {std::min(a.left, b.left), std::min(a.top, b.top), std::max(a.right, b.right),
            std::max(a.bottom, b.bottom)};
  }

  // Splitting on any of the four sides, and not on the centre, also sets large boxes apart.
  static T Box<T>::* most_varied_side(std::span<const Node> nodes) {
    Box<T> outer = nodes[0].box;
    Box<T> inner = outer;
    for (const Node& node : nodes) {
      outer = around(outer, node.box);
      inner = {std::max(inner.left, node.box.left), std::max(inner.top, node.box.top),
               std::min(inner.right, node.box.right), std::min(inner.bottom, node.box.bottom)};
    }
    return std::ranges::max(
        std::array{&Box<T>::left, &Box<T>::top, &Box<T>::right, &Box<T>::bottom}, {},
        [&](T Box<T>::* side) { return std::abs(outer.*side - inner.*side); });
  }

  static void arrange(std::span<Node> nodes) {
    if (nodes.size() <= 3) return;
    const std::size_t root = nodes.size() / 2;
    std::ranges::nth_element(
        nodes, nodes.begin() + root, {},
        [side = most_varied_side(nodes)](const Node& node) { return node.box.*side; });
    arrange(nodes.first(root));
    arrange(nodes.subspan(root + 1));
  }

  static bool overlaps(std::span<const Node> nodes, const Box<T>& box, T limit) {
    if (nodes.empty()) return false;
    const std::size_t root = nodes.size() / 2;
    const Node& node = nodes[root];
    const bool near = node.bounds.left < box.right && box.left < node.bounds.right &&
                      node.bounds.top < box.bottom && box.top < node.bounds.bottom;
    return near && ((node.marked && iou(node.box, box) > limit) ||
                    overlaps(nodes.first(root), box, limit) ||
                    overlaps(nodes.subspan(root + 1), box, limit));
  }

  std::span<Node> nodes_;
};

}  // namespace plait::detail
