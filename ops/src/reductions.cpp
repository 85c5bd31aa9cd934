#include "plait/ops/reductions.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "cpu/complex_fold.h"
#include "cpu/reducer.h"
#include "cuda/operators.h"
#include "fusion/fuse.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/elementwise.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::fail;
using detail::Fold;
using detail::loop_dtype;
using detail::Reduction;
using detail::sum_dtype;

DType mean_dtype(DType dtype) {
  return detail::info(dtype).kind >= detail::Kind::real ? dtype : DType::float64;
}

detail::Reducer::Params params_for(Reduction id, DType dtype) {
  switch (id) {
    case Reduction::sum:
      return {Fold::sum, loop_dtype(sum_dtype(dtype)), sum_dtype(dtype), false};
    case Reduction::prod:
      return {Fold::prod, loop_dtype(sum_dtype(dtype)), sum_dtype(dtype), false};
    case Reduction::mean:
      return {Fold::sum, loop_dtype(mean_dtype(dtype)), loop_dtype(mean_dtype(dtype)), false};
    case Reduction::min:
      return {Fold::min, loop_dtype(dtype), dtype, false};
    case Reduction::max:
      return {Fold::max, loop_dtype(dtype), dtype, false};
    case Reduction::argmin:
      return {Fold::min, loop_dtype(dtype), DType::int64, true};
    case Reduction::argmax:
      return {Fold::max, loop_dtype(dtype), DType::int64, true};
    case Reduction::any:
      return {Fold::max, DType::bool_, DType::bool_, false};
    case Reduction::all:
      break;
  }
  return {Fold::min, DType::bool_, DType::bool_, false};
}

bool needs_an_element(Reduction id) {
  return id == Reduction::min || id == Reduction::max || id == Reduction::argmin ||
         id == Reduction::argmax;
}

Array reduce_in(DType dtype, Reduction id, const Array& x, const Axes& axes, bool keepdims,
                const char* name) {
  if (id != Reduction::sum && id != Reduction::prod && id != Reduction::mean)
    fail<TypeError>(name, "only sum, prod and mean take a dtype");
  // Where the result holds every element as it is, the reduction converts them itself.
  const bool as_it_is = x.dtype() == dtype || (params_for(id, x.dtype()).result == dtype &&
                                               detail::holds_exactly(dtype, x.dtype()));
  return detail::packed(
      detail::reduce(id, as_it_is ? x : detail::packed(x, dtype, name), axes, {keepdims}), dtype,
      name);
}

Array variance(const Array& x, const Axes& axes, const VarianceOptions& options, const char* name) {
  detail::require_handle(x, name);
  const Shape reduced = detail::on_axes(x.shape(), detail::checked_axes(axes, x.rank(), name));
  const double count =
      std::accumulate(reduced.begin(), reduced.end(), 1.0, std::multiplies<double>());
  const DType working = loop_dtype(mean_dtype(x.dtype()));
  const Array distance = x - mean(x, axes, {.keepdims = true, .dtype = working});
  const Array squares = detail::is_complex(working)
                            ? square(real(distance)) + square(imag(distance))
                            : square(distance);
  const Array total = sum(squares, axes, {options.keepdims});
  return total / (count > options.correction ? count - options.correction : NAN);
}

Array as_variance_of(const Array& x, const Array& result, const char* name) {
  return detail::packed(result, detail::part_dtype(mean_dtype(x.dtype())), name);
}

}  // namespace

Array detail::reduce(Reduction id, const Array& x, const Axes& axes, const ReduceOptions& options) {
  const char* name = reduction_table.at(static_cast<std::size_t>(id)).name;
  if (options.dtype) return reduce_in(*options.dtype, id, x, axes, options.keepdims, name);
  const Reducer::Params params = params_for(id, x.dtype());
  const bool host_only = params.locate || params.fold == Fold::prod;
  const Placement where = host_only ? host_engine_of(x, name) : placement_of(x, name);
  if (needs_an_element(id)) refuse_complex(x.dtype(), name);
  const std::uint64_t reduced = checked_axes(axes, x.rank(), name);
  Shape shape;
  std::int64_t length = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((reduced >> axis & 1) == 0) {
      shape.push_back(x.shape()[axis]);
      continue;
    }
    if (options.keepdims) shape.push_back(1);
    length *= x.shape()[axis];
    if (length == 0 && needs_an_element(id)) {
      fail<ValueError>(name, "axis ", axis, " of shape ", x.shape(), " has no element to choose");
    }
  }

  Array result = ArrayMaker::fresh(shape, params.result, where, name);
  if (!x.device().is_cpu()) {
    cuda::reduce(name, result, x, reduced, params.fold, params.working);
  } else if (is_complex(params.working)) {
    launch_complex_fold(name, result, x, reduced, params.fold);
  } else {
    launch_reduction(name, result, x, reduced, params);
  }
  if (id != Reduction::mean) return result;
  result /= length;
  return packed(result, mean_dtype(x.dtype()), name);
}

Array var(const Array& x, const Axes& axes, const VarianceOptions& options) {
  return as_variance_of(x, variance(x, axes, options, "var"), "var");
}

Array std(const Array& x, const Axes& axes, const VarianceOptions& options) {
  return as_variance_of(x, sqrt(variance(x, axes, options, "std")), "std");
}

}  // namespace plait
