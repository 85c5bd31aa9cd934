#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "plait/ops/shape.h"

namespace plait {

/// A choice of axes: `1`, `{0, -1}` or a vector. Negative ones count from the last. Where it is
/// used, one out of range throws `IndexError` and a repeated one `ValueError`.
class Axes {
 public:
  /// Every axis, and so is `{}`. An empty vector chooses none.
  Axes() noexcept = default;
  /// Only an integer, so that `max(x, 0.0)` does not compile.
  Axes(detail::Integer auto axis) : list_(Shape{static_cast<int>(axis)}) {}
  Axes(std::initializer_list<int> axes) : list_(std::in_place) {
    for (const int axis : axes) list_->push_back(axis);
  }
  Axes(const std::vector<int>& axes) : list_(std::in_place) {
    for (const int axis : axes) list_->push_back(axis);
  }

  /// Unset for every axis.
  [[nodiscard]] const std::optional<Shape>& list() const noexcept { return list_; }

 private:
  std::optional<Shape> list_;
};

}  // namespace plait
