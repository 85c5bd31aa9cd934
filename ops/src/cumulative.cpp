// The running sums and products of reductions.h.

#include <algorithm>
#include <array>
#include <complex>

#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/reductions.h"
#include "plait/ops/views.h"
#include "portable/dtypes.h"
#include "portable/functors.h"

namespace plait {
namespace {

// Turns a row-major (outer, length, inner) array into its running results on the middle axis. They
// are carried as `Wide`, since a float32 sum would stop growing at 2^24 times the terms.
template <class Join, class T, class Wide = T>
void launch_scan(const char* name, const Array& results, std::int64_t length, std::int64_t inner) {
  constexpr std::int64_t tile = 1024;
  const std::int64_t tiles = detail::ceil_div(inner, tile);
  const auto step = [](Wide& carried, T& element) {
    carried = Join()(carried, Wide(element));
    element = static_cast<T>(carried);
  };
  const auto scan = [=](T* first, std::int64_t width) {
    if (width == 1) {
      Wide carried = *first;
      for (std::int64_t i = 1; i < length; ++i) step(carried, first[i * inner]);
      return;
    }
    std::array<Wide, tile> carried;
    std::copy_n(first, width, carried.begin());
    for (std::int64_t i = 1; i < length; ++i) {
      for (std::int64_t j = 0; j < width; ++j) step(carried[j], first[i * inner + j]);
    }
  };
  const std::int64_t count = results.size() / (length * inner) * tiles;
  const std::int64_t grain =
      detail::ceil_div(detail::Walk::default_grain, length * std::min(inner, tile));
  const auto kernel = [=](Context& context, std::byte* const* data) {
    context.parallel_for(count, grain, [&](std::int64_t i, std::int64_t end) {
      for (; i < end; ++i) {
        const std::int64_t column = i % tiles * tile;
        scan(reinterpret_cast<T*>(data[0]) + i / tiles * length * inner + column,
             std::min(tile, inner - column));
      }
    });
  };
  detail::launch(name, {detail::updated(results)}, kernel, {.cost = 1});
}

template <class Join>
auto scan_launcher(DType dtype) {
  switch (dtype) {
    case DType::float32:
      return launch_scan<Join, float, double>;
    case DType::float64:
      return launch_scan<Join, double>;
    case DType::complex64:
      return launch_scan<Join, std::complex<float>, std::complex<double>>;
    case DType::complex128:
      return launch_scan<Join, std::complex<double>>;
    default:
      return launch_scan<Join, std::uint64_t>;
  }
}

template <class Join, int identity>
Array cumulative(const char* name, const Array& x, std::optional<int> axis,
                 const CumulativeOptions& options) {
  Engine& engine = detail::host_engine_of(x, name);
  if (x.rank() == 0) return cumulative<Join, identity>(name, expand_dims(x), axis, options);
  if (!axis && x.rank() > 1)
    detail::fail<ValueError>(name, "name the axis, as the shape is ", x.shape());
  const int along = detail::checked_axis(axis.value_or(0), x.rank(), name);

  const std::int64_t extra = options.include_initial ? 1 : 0;
  Shape shape = x.shape();
  shape[along] = detail::checked_sum(shape[along], extra, name);
  const DType dtype = options.dtype.value_or(detail::sum_dtype(x.dtype()));
  const DType working = detail::loop_dtype(detail::sum_dtype(dtype));
  const Array results = detail::ArrayMaker::fresh(shape, working, engine, name);
  if (options.include_initial) assign(slice(results, {0, 1}, along), identity);
  assign(slice(results, {extra}, along),
         detail::holds_exactly(dtype, x.dtype()) ? x : detail::packed(x, dtype, name));
  if (results.size() > 0)
    scan_launcher<Join>(working)(name, results, shape[along], results.strides()[along]);
  return detail::packed(results, dtype, name);
}

}  // namespace

Array cumulative_sum(const Array& x, std::optional<int> axis, const CumulativeOptions& options) {
  return cumulative<detail::Add, 0>("cumulative_sum", x, axis, options);
}

Array cumulative_prod(const Array& x, std::optional<int> axis, const CumulativeOptions& options) {
  return cumulative<detail::Multiply, 1>("cumulative_prod", x, axis, options);
}

}  // namespace plait
