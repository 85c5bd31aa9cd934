#pragma once

// Views share their array's buffer and variable. Making one pushes nothing and never waits. A
// negative axis counts from the last, and one out of range throws `IndexError`.

#include <cstdint>
#include <optional>

#include "plait/ops/array.h"
#include "plait/ops/axes.h"

namespace plait {

/// Python's `start:stop:step`. Negative bounds count from the end, and bounds past an end are
/// clipped. An unset bound is the end that the step starts from or runs to.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

/// The part of `x` that `range` selects on one axis. A step of 0 throws `ValueError`.
[[nodiscard]] Array slice(const Array& x, const Slice& range, int axis = 0);

[[nodiscard]] Array swapaxes(const Array& x, int axis1, int axis2);

/// Axis `i` of the result is axis `axes[i]` of `x`. Throws `ValueError` unless each is named once.
[[nodiscard]] Array permute_dims(const Array& x, const Axes& axes);

/// The axes in reverse order.
[[nodiscard]] Array transpose(const Array& x);

/// Repeats `x` to fill `shape`; if that repeats an element, the view is read-only. Throws
/// `ValueError` unless the shape of `x` broadcasts to it.
[[nodiscard]] Array broadcast_to(const Array& x, const Shape& shape);

/// Adds an axis of length 1, which is `axis` of the result.
[[nodiscard]] Array expand_dims(const Array& x, int axis = 0);

/// Removes axes of length 1: by default, all. Naming one of another length throws `ValueError`.
[[nodiscard]] Array squeeze(const Array& x, const Axes& axes = {});

/// Reverses the order of the elements along `axes`.
[[nodiscard]] Array flip(const Array& x, const Axes& axes = {});

/// The elements of `x` in row-major order, under a shape in which one extent may be -1 to have it
/// worked out. It is a view if strides can express that, and otherwise a copy, as in NumPy.
[[nodiscard]] Array reshape(const Array& x, const Shape& shape);

}  // namespace plait
