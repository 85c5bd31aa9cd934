#pragma once

#include <algorithm>
#include <array>

#include "plait/ops/detection.h"
#include "portable/portable.h"

namespace plait::detail {

template <class T>
struct Box {
  /// Reads four coordinates.
  PLAIT_PORTABLE static Box at(const T* c, BoxFormat format) {
    if (format == BoxFormat::corner) return {c[0], c[1], c[2], c[3]};
    return {c[0] - c[2] / 2, c[1] - c[3] / 2, c[0] + c[2] / 2, c[1] + c[3] / 2};
  }

  /// Writes four coordinates.
  void write(T* c, BoxFormat format) const {
    const T width = right - left;
    const T height = bottom - top;
    std::ranges::copy(format == BoxFormat::corner
                          ? std::array{left, top, right, bottom}
                          : std::array{left + width / 2, top + height / 2, width, height},
                      c);
  }

  [[nodiscard]] PLAIT_PORTABLE T area() const { return (right - left) * (bottom - top); }

  T left, top, right, bottom;
};

/// 0 without overlap or area, and if a coordinate is NaN.
template <class T>
[[nodiscard]] PLAIT_PORTABLE T iou(const Box<T>& a, const Box<T>& b) {
  const T width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const T height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const T common = width * height;
  const T total = a.area() + b.area() - common;
  return width > 0 && height > 0 && total > 0 ? common / total : 0;
}

}  // namespace plait::detail
