#include "plait/ops/joining.h"

#include "plait/ops/creation.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

using detail::fail;

void require_some(const std::vector<Array>& arrays, const char* name) {
  if (arrays.empty()) fail<ValueError>(name, "there must be at least one array");
  for (const Array& x : arrays) detail::require_handle(x, name);
}

Array joined(const std::vector<Array>& arrays, int axis, const char* name) {
  const Array& first = arrays.front();
  axis = detail::checked_axis(axis, first.rank(), name);
  Shape shape = first.shape();
  DType dtype = first.dtype();
  std::int64_t length = 0;
  for (const Array& x : arrays) {
    if (x.rank() == first.rank()) shape[axis] = x.shape()[axis];
    if (x.shape() != shape) {
      fail<ValueError>(name, "shapes ", first.shape(), " and ", x.shape(),
                       " differ other than on axis ", axis);
    }
    length = detail::checked_sum(length, shape[axis], name);
    dtype = result_type(dtype, x.dtype());
  }
  shape[axis] = length;

  Array result = detail::ArrayMaker::fresh(shape, dtype, detail::placement_of(first, name), name);
  std::int64_t start = 0;
  for (const Array& x : arrays) {
    if (x.size() > 0) assign(slice(result, {start, start + x.shape()[axis]}, axis), x);
    start += x.shape()[axis];
  }
  return result;
}

}  // namespace

Array concat(const std::vector<Array>& arrays, int axis) {
  require_some(arrays, "concat");
  return joined(arrays, axis, "concat");
}

Array concat(const std::vector<Array>& arrays, std::nullopt_t /*axis*/) {
  require_some(arrays, "concat");
  std::vector<Array> flat = arrays;
  for (Array& x : flat) x = reshape(x, {x.size()});
  return joined(flat, 0, "concat");
}

Array stack(const std::vector<Array>& arrays, int axis) {
  require_some(arrays, "stack");
  const Array& first = arrays.front();
  axis = detail::checked_axis(axis, first.rank() + 1, "stack");
  std::vector<Array> layers = arrays;
  for (Array& x : layers) {
    if (x.shape() != first.shape()) {
      fail<ValueError>("stack", "shapes ", first.shape(), " and ", x.shape(), " differ");
    }
    x = expand_dims(x, axis);
  }
  return joined(layers, axis, "stack");
}

}  // namespace plait
