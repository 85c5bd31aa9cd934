#include "plait/ops/reductions.h"

#include <algorithm>
#include <array>

#include "cpu/reducer.h"
#include "cuda/operators.h"
#include "fusion/fuse.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/views.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::fail;
using detail::Fold;
using detail::loop_dtype;
using detail::Reduction;

DType sum_dtype(DType dtype) {
  if (detail::is_real(dtype)) return dtype;
  return detail::info(dtype).kind == detail::Kind::unsigned_integer ? DType::uint64 : DType::int64;
}

DType mean_dtype(DType dtype) { return detail::is_real(dtype) ? dtype : DType::float64; }

detail::Reducer::Task task_for(Reduction id, DType dtype) {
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

// Turns a row-major (outer, length, inner) array into its running sums on the middle axis. They are
// carried as `Sum`, since a float32 one would stop growing at 2^24 times the terms.
template <class T, class Sum = T>
void launch_scan(const Array& sums, std::int64_t length, std::int64_t inner) {
  constexpr std::int64_t tile = 1024;
  const std::int64_t tiles = detail::ceil_div(inner, tile);
  const auto scan = [=](T* first, std::int64_t width) {
    if (width == 1) {
      Sum sum = *first;
      for (std::int64_t i = 1; i < length; ++i) {
        first[i * inner] = static_cast<T>(sum += first[i * inner]);
      }
      return;
    }
    std::array<Sum, tile> carried;
    std::copy_n(first, width, carried.begin());
    for (std::int64_t i = 1; i < length; ++i) {
      T* row = first + i * inner;
      for (std::int64_t j = 0; j < width; ++j) row[j] = static_cast<T>(carried[j] += row[j]);
    }
  };
  const std::int64_t count = sums.size() / (length * inner) * tiles;
  const std::int64_t grain =
      detail::ceil_div(detail::Walk::default_grain, length * std::min(inner, tile));
  detail::launch("cumulative_sum", {detail::updated(sums)},
                 [=](Context& context, std::byte* const* data) {
                   context.parallel_for(count, grain, [&](std::int64_t i, std::int64_t end) {
                     for (; i < end; ++i) {
                       const std::int64_t column = i % tiles * tile;
                       scan(reinterpret_cast<T*>(data[0]) + i / tiles * length * inner + column,
                            std::min(tile, inner - column));
                     }
                   });
                 },
                 {.cost = 1});
}

}  // namespace

std::optional<Reduction> detail::find_reduction(std::string_view name) {
  for (const ReductionInfo& reduction : reduction_table) {
    if (name == reduction.name) return reduction.id;
  }
  return std::nullopt;
}

Array detail::reduce(Reduction id, const Array& x, const Axes& axes, const ReduceOptions& options) {
  const char* name = reduction_table.at(static_cast<std::size_t>(id)).name;
  const Reducer::Task task = task_for(id, x.dtype());
  const bool host_only = task.locate || task.fold == Fold::prod;
  const Placement where = host_only ? host_engine_of(x, name) : placement_of(x, name);
  refuse_complex(x.dtype(), name);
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

  Array result = ArrayMaker::fresh(shape, task.result, where, name);
  if (x.device().is_cpu()) {
    launch_reduction(name, result, x, reduced, task);
  } else {
    cuda::reduce(name, result, x, reduced, task.fold, task.working);
  }
  if (id != Reduction::mean) return result;
  result /= length;
  return packed(result, mean_dtype(x.dtype()), name);
}

Array cumulative_sum(const Array& x, std::optional<int> axis, const CumulativeOptions& options) {
  constexpr const char* name = "cumulative_sum";
  Engine& engine = detail::host_engine_of(x, name);
  detail::refuse_complex(x.dtype(), name);
  if (x.rank() == 0) return cumulative_sum(expand_dims(x), axis, options);
  if (!axis && x.rank() > 1) fail<ValueError>(name, "name the axis, as the shape is ", x.shape());
  const int along = detail::checked_axis(axis.value_or(0), x.rank(), name);

  const std::int64_t extra = options.include_initial ? 1 : 0;
  Shape shape = x.shape();
  shape[along] = detail::checked_sum(shape[along], extra, name);
  const DType dtype = sum_dtype(x.dtype());
  const Array sums = detail::ArrayMaker::fresh(shape, loop_dtype(dtype), engine, name);
  if (options.include_initial) assign(slice(sums, {0, 1}, along), 0);
  assign(slice(sums, {extra}, along), x);
  if (sums.size() > 0) {
    const auto launch = sums.dtype() == DType::float32   ? launch_scan<float, double>
                        : sums.dtype() == DType::float64 ? launch_scan<double>
                                                         : launch_scan<std::uint64_t>;
    launch(sums, shape[along], sums.strides()[along]);
  }
  return detail::packed(sums, dtype, name);
}

}  // namespace plait
