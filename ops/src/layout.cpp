#include "plait/ops/detail/layout.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ostream>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail {
namespace {

void set_row_major(Shape& strides, const Shape& shape) {
  std::int64_t stride = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) strides.push_back(0);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
}

// Whether two views of one buffer pass each other by, as two columns of a matrix do.
bool interleave(const Array& a, const Array& b) {
  if (a.offset() == b.offset() || item_size(a.dtype()) != item_size(b.dtype())) return false;
  std::int64_t period = 0;
  for (const Array* x : {&a, &b}) {
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (x->shape()[axis] > 1) period = std::gcd(period, x->strides()[axis]);
    }
  }
  return period != 0 && (a.offset() - b.offset()) % period != 0;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '(';
  for (std::size_t i = 0; i < shape.size(); ++i) stream << (i == 0 ? "" : ", ") << shape[i];
  return stream << ')';
}

std::int64_t checked_size(const Shape& shape, DType dtype, const char* caller) {
  if (shape.size() > max_rank) {
    fail<ValueError>(caller, "the shape has ", shape.size(), " axes; the most is ", max_rank);
  }
  // The other extents of an empty array must fit too, or its strides would overflow.
  std::int64_t bytes = item_size(dtype);
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<ValueError>(caller, "shape ", shape, " has a negative extent");
    if (extent != 0 && __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail<ValueError>(caller, "shape ", shape, " of ", dtype, " needs 2^63 bytes or more");
    }
    size *= extent;
  }
  return size;
}

std::int64_t checked_sum(std::int64_t a, std::int64_t b, const char* caller) {
  if (__builtin_add_overflow(a, b, &a)) fail<ValueError>(caller, "an extent would be 2^63 or more");
  return a;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides;
  set_row_major(strides, shape);
  return strides;
}

int checked_axis(int axis, int rank, const char* caller) {
  if (axis < -rank || axis >= rank) {
    fail<IndexError>(caller, "axis ", axis, " is out of range for an array of rank ", rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::uint64_t checked_axes(const Axes& axes, int rank, const char* caller) {
  if (!axes.list()) return (std::uint64_t{1} << rank) - 1;
  std::uint64_t chosen = 0;
  for (const std::int64_t axis : *axes.list()) {
    const std::uint64_t bit = std::uint64_t{1}
                              << checked_axis(static_cast<int>(axis), rank, caller);
    if ((chosen & bit) != 0) fail<ValueError>(caller, "axes ", *axes.list(), " name one twice");
    chosen |= bit;
  }
  return chosen;
}

Shape on_axes(const Shape& values, std::uint64_t axes) {
  Shape kept;
  for (std::size_t axis = 0; axis < values.size(); ++axis) {
    if ((axes >> axis & 1) != 0) kept.push_back(values[axis]);
  }
  return kept;
}

std::optional<Shape> joint_shape(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return joint_shape(b, a);
  Shape shape = a;
  for (std::int64_t* extent = shape.end() - b.size(); const std::int64_t other : b) {
    if (*extent == 1) *extent = other;
    if (*extent != other && other != 1) return std::nullopt;
    ++extent;
  }
  return shape;
}

Shape broadcast_shapes(const Shape& a, const Shape& b, const char* caller) {
  std::optional<Shape> shape = joint_shape(a, b);
  if (!shape) fail<ValueError>(caller, "shapes ", a, " and ", b, " do not broadcast together");
  return std::move(*shape);
}

void require_broadcast(const Shape& from, const Shape& to, const char* caller) {
  const auto fits = [](std::int64_t a, std::int64_t b) { return a == b || a == 1; };
  if (from.size() > to.size() ||
      !std::equal(from.begin(), from.end(), to.end() - from.size(), fits)) {
    fail<ValueError>(caller, "shape ", from, " does not broadcast to ", to);
  }
}

Array fitted(Array source, const Shape& shape, const char* caller) {
  while (source.shape().size() > shape.size() && source.shape()[0] == 1) {
    source = ArrayMaker::view(source, Extents(source.shape()).subspan(1),
                              Extents(source.strides()).subspan(1), source.offset());
  }
  require_broadcast(source.shape(), shape, caller);
  return source;
}

void require_writable(const Array& array, const char* caller) {
  if (array.read_only()) {
    fail<ValueError>(caller, "the array is read-only, as a number, a broadcast, a read-only ",
                     "import and their views are; write to a copy");
  }
}

void require_handle(const Array& array, const char* caller) {
  if (!array.valid())
    fail<Error>(caller, "the array is an empty handle: default-made or moved from");
}

Engine& engine_of(const Array& array, const char* caller) {
  require_handle(array, caller);
  return engine_of(static_cast<const Var&>(array));
}

Engine& host_engine_of(const Array& array, const char* caller) {
  if (!array.device().is_cpu()) {
    fail<Error>(caller, "it does not run on ", array.device(),
                "; copy the array to the host with .to(cpu)");
  }
  return engine_of(array, caller);
}

std::pair<std::int64_t, std::int64_t> byte_range(const Array& array) {
  std::int64_t low = array.offset();
  std::int64_t high = array.offset() + 1;
  for (int axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t reach = (array.shape()[axis] - 1) * array.strides()[axis];
    (reach < 0 ? low : high) += reach;
  }
  return {low * item_size(array.dtype()), high * item_size(array.dtype())};
}

std::vector<int> memory_order(const Array& array) {
  std::vector<int> axes;
  if (array.contiguous()) return axes;
  std::int64_t least = INT64_MAX;
  bool sorted = true;
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape()[axis] == 1 || array.strides()[axis] == 0) continue;
    sorted = sorted && std::abs(array.strides()[axis]) <= least;
    least = std::abs(array.strides()[axis]);
  }
  if (sorted) return axes;
  axes.resize(array.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(),
                           [&](int axis) { return std::abs(array.strides()[axis]); });
  return axes;
}

// Some axis steps no further than the finer axes reach.
bool may_repeat(const Shape& shape, const Shape& strides) {
  if (std::ranges::count(shape, 0) != 0) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    for (std::size_t finer = 0; finer < shape.size(); ++finer) {
      if (finer != axis && std::abs(strides[finer]) <= std::abs(strides[axis]))
        reach += (shape[finer] - 1) * std::abs(strides[finer]);
    }
    if (shape[axis] > 1 && reach >= std::abs(strides[axis])) return true;
  }
  return false;
}

Array with_read_only(const Array& array, bool read_only) {
  return ArrayMaker::over(array.buffer(), array.dtype(), array.shape(), array.strides(),
                          array.offset(), read_only);
}

bool may_overlap(const Array& a, const Array& b) {
  const Memory& a_memory = memory_of(a.buffer());
  const Memory& b_memory = memory_of(b.buffer());
  const bool same = &a_memory == &b_memory;
  if (!(same || a_memory.foreign() || b_memory.foreign()) || a.size() == 0 || b.size() == 0) {
    return false;
  }
  // Within one buffer offsets decide, as it may be allocated at any moment.
  const std::intptr_t b_start = same ? 0
                                     : reinterpret_cast<std::intptr_t>(b_memory.address()) -
                                           reinterpret_cast<std::intptr_t>(a_memory.address());
  const auto [a_low, a_high] = byte_range(a);
  const auto [b_low, b_high] = byte_range(b);
  if (a_low >= b_start + b_high || b_start + b_low >= a_high) return false;
  return !same || !interleave(a, b);
}

[[gnu::flatten]] Array ArrayMaker::fresh(const Shape& shape, DType dtype, Placement where,
                                         const char* caller) {
  Array array;
  array.device_ = where.device();
  array.size_ = checked_size(shape, dtype, caller);
  array.dtype_ = dtype;
  array.shape_.append(shape);
  set_row_major(array.strides_, shape);
  array.buffer_ = Buffer(static_cast<std::size_t>(array.size_ * item_size(dtype)), where);
  return array;
}

// It copies one number at a time. A wider load of numbers that were just stored singly would stall.
void ArrayMaker::lay_out(Array& array, Extents shape, Extents strides, std::int64_t offset) {
  array.shape_.append(shape);
  if (std::ranges::find(shape, 0) != shape.end())
    return set_row_major(array.strides_, array.shape_);
  array.strides_.append(strides);
  std::int64_t size = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) {
      array.strides_[axis] = size;  // Any would do; this one is harmless.
    } else if (strides[axis] != size) {
      array.contiguous_ = false;
      array.read_only_ = array.read_only_ || strides[axis] == 0;
    }
    size *= shape[axis];
  }
  array.size_ = size;
  array.offset_ = offset;
}

Array ArrayMaker::over(Buffer buffer, DType dtype, const Shape& shape, const Shape& strides,
                       std::int64_t offset, bool read_only) {
  Array array;
  array.device_ = buffer.device();
  array.buffer_ = std::move(buffer);
  array.dtype_ = dtype;
  array.read_only_ = read_only;
  lay_out(array, shape, strides, offset);
  return array;
}

[[gnu::flatten]] Array ArrayMaker::view(const Array& base, const Shape& shape, const Shape& strides,
                                        std::int64_t offset) {
  Array array;
  array.device_ = base.device_;
  array.buffer_ = base.buffer_;
  array.dtype_ = base.dtype_;
  array.read_only_ = base.read_only_;
  lay_out(array, shape, strides, offset);
  return array;
}

void ArrayMaker::freeze(Array& array) {
  array.read_only_ = true;
  memory_of(array.buffer()).freeze();
}

void ArrayMaker::recycle(Array& array) noexcept { detail::recycle(array.buffer_); }

std::byte* first_element(const Array& array) {
  return memory_of(array.buffer()).data() + array.offset() * item_size(array.dtype());
}

}  // namespace plait::detail
