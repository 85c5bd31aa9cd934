#include "plait/ops/views.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::fail;

// Replaces an extent of -1, and checks that the shape holds exactly the elements of `x`.
Shape resolved(const Shape& wanted, const Array& x) {
  Shape shape = wanted;
  auto* unknown = std::ranges::find(shape, -1);
  if (std::ranges::count(shape, -1) > 1) {
    fail<ValueError>("reshape", "shape ", wanted, " has more than one extent of -1");
  }
  if (unknown != shape.end()) *unknown = 1;
  const std::int64_t known = detail::checked_size(shape, x.dtype(), "reshape");
  if (unknown == shape.end() ? known != x.size() : known == 0 || x.size() % known != 0) {
    fail<ValueError>("reshape", "cannot give shape ", wanted, " to an array of shape ", x.shape());
  }
  if (unknown != shape.end()) *unknown = x.size() / known;
  return shape;
}

// From the last axis, each new axis takes a factor of a run of evenly spaced old elements.
std::optional<Shape> strides_for(const Shape& shape, const Array& x) {
  Shape strides = detail::row_major_strides(shape);
  if (x.contiguous()) return strides;
  int old_axis = x.rank();
  std::int64_t run = 1;
  std::int64_t stride = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      if (x.shape()[--old_axis] == 1) continue;
      if (run == 1) stride = x.strides()[old_axis];
      if (x.strides()[old_axis] != run * stride) return std::nullopt;
      run *= x.shape()[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

}  // namespace

detail::Range detail::resolve(const Slice& slice, std::int64_t extent) {
  if (slice.step == 0) fail<ValueError>("slice", "the step must not be 0");
  const bool forward = slice.step > 0;
  const std::int64_t lowest = forward ? 0 : -1;
  const std::int64_t highest = extent + lowest;
  const auto clip = [&](std::int64_t bound) {
    return std::clamp(bound < 0 ? bound + extent : bound, lowest, highest);
  };
  const std::int64_t start = slice.start ? clip(*slice.start) : (forward ? lowest : highest);
  const std::int64_t stop = slice.stop ? clip(*slice.stop) : (forward ? highest : lowest);
  if (forward ? start >= stop : start <= stop) return {0, 0, 1};
  if (slice.step == 1) return {start, stop - start, 1};  // It spares a division.
  const std::int64_t length = (stop - start + (forward ? -1 : 1)) / slice.step + 1;
  return {start, length, length > 1 ? slice.step : 1};  // A step past the end could overflow.
}

Array slice(const Array& x, const Slice& range, int axis) {
  detail::require_handle(x, "slice");
  axis = detail::checked_axis(axis, x.rank(), "slice");
  const auto [start, length, step] = detail::resolve(range, x.shape()[axis]);
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[axis] = length;
  strides[axis] *= step;
  return ArrayMaker::view(x, shape, strides, x.offset() + start * x.strides()[axis]);
}

Array swapaxes(const Array& x, int axis1, int axis2) {
  detail::require_handle(x, "swapaxes");
  axis1 = detail::checked_axis(axis1, x.rank(), "swapaxes");
  axis2 = detail::checked_axis(axis2, x.rank(), "swapaxes");
  Shape shape = x.shape();
  Shape strides = x.strides();
  std::swap(shape[axis1], shape[axis2]);
  std::swap(strides[axis1], strides[axis2]);
  return ArrayMaker::view(x, shape, strides, x.offset());
}

Array permute_dims(const Array& x, const Axes& axes) {
  detail::require_handle(x, "permute_dims");
  if (std::popcount(detail::checked_axes(axes, x.rank(), "permute_dims")) != x.rank()) {
    fail<ValueError>("permute_dims", "axes ", *axes.list(), " must name each of ", x.rank(),
                     " axes");
  }
  if (!axes.list()) return x;
  Shape shape;
  Shape strides;
  for (const std::int64_t axis : *axes.list()) {
    shape.push_back(x.shape()[axis < 0 ? axis + x.rank() : axis]);
    strides.push_back(x.strides()[axis < 0 ? axis + x.rank() : axis]);
  }
  return ArrayMaker::view(x, shape, strides, x.offset());
}

Array transpose(const Array& x) {
  detail::require_handle(x, "transpose");
  Shape shape = x.shape();
  Shape strides = x.strides();
  std::ranges::reverse(shape);
  std::ranges::reverse(strides);
  return ArrayMaker::view(x, shape, strides, x.offset());
}

Array broadcast_to(const Array& x, const Shape& shape) {
  detail::require_handle(x, "broadcast_to");
  detail::checked_size(shape, x.dtype(), "broadcast_to");
  detail::require_broadcast(x.shape(), shape, "broadcast_to");
  Shape strides;
  while (strides.size() < shape.size() - x.shape().size()) strides.push_back(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    strides.push_back(x.shape()[axis] == 1 ? 0 : x.strides()[axis]);
  }
  return ArrayMaker::view(x, shape, strides, x.offset());
}

Array expand_dims(const Array& x, int axis) {
  detail::require_handle(x, "expand_dims");
  axis = detail::checked_axis(axis, x.rank() + 1, "expand_dims");
  const auto widened = [&](Shape values) {
    values.push_back(1);
    std::rotate(values.begin() + axis, values.end() - 1, values.end());
    return values;
  };
  Shape shape = widened(x.shape());
  detail::checked_size(shape, x.dtype(), "expand_dims");
  return ArrayMaker::view(x, shape, widened(x.strides()), x.offset());
}

Array squeeze(const Array& x, const Axes& axes) {
  detail::require_handle(x, "squeeze");
  const std::uint64_t chosen = detail::checked_axes(axes, x.rank(), "squeeze");
  Shape shape;
  Shape strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((chosen >> axis & 1) != 0) {
      if (x.shape()[axis] == 1) continue;
      if (axes.list())
        fail<ValueError>("squeeze", "axis ", axis, " of shape ", x.shape(), " is not of length 1");
    }
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return ArrayMaker::view(x, shape, strides, x.offset());
}

Array flip(const Array& x, const Axes& axes) {
  detail::require_handle(x, "flip");
  const std::uint64_t chosen = detail::checked_axes(axes, x.rank(), "flip");
  Array flipped = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((chosen >> axis & 1) != 0) flipped = slice(flipped, {.step = -1}, axis);
  }
  return flipped;
}

Array reshape(const Array& x, const Shape& shape) {
  detail::require_handle(x, "reshape");
  const Shape full = resolved(shape, x);
  if (std::optional<Shape> strides = strides_for(full, x)) {
    return ArrayMaker::view(x, full, *strides, x.offset());
  }
  return ArrayMaker::view(detail::packed(x, x.dtype(), "reshape"), full,
                          detail::row_major_strides(full), 0);
}

}  // namespace plait
