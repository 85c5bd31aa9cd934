#include "plait/ops/detection.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "cpu/suppression.h"
#include "cuda/operators.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/scratch.h"
#include "portable/box.h"
#include "portable/dtypes.h"
#include "portable/matching.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Extents;
using detail::fail;

// Cells for each piece of a parallel loop.
constexpr std::int64_t cells_a_piece = 1 << 15;

// The floating-point dtype that the values of `x` count as.
DType real_dtype(const Array& x, const char* caller) {
  detail::refuse_complex(x.dtype(), caller);
  return detail::is_real(x.dtype()) ? x.dtype() : DType::float64;
}

// Rounds to a floating-point dtype, as NumPy 2 does a Python number that meets such an array.
double rounded(double value, DType dtype) {
  if (dtype == DType::float16) return Float16(value);
  if (dtype == DType::bfloat16) return BFloat16(value);
  return dtype == DType::float32 ? static_cast<float>(value) : value;
}

Extents all_but_last(const Shape& shape, std::size_t count) {
  return Extents(shape).first(shape.size() - count);
}

// Each batch has `height` boxes of `a` and `width` of `b`.
template <class T>
void launch_iou(const Array& result, const Array& a, const Array& b, std::int64_t height,
                std::int64_t width, BoxFormat format) {
  using Box = detail::Box<T>;
  detail::launch(
      "box_iou", {detail::output(result), detail::input(a), detail::input(b)},
      [size = result.size(), height, width, format](Context& context, std::byte* const* data) {
        auto* out = reinterpret_cast<T*>(data[0]);
        const auto* rows = reinterpret_cast<const T*>(data[1]);
        context.parallel_for(size, cells_a_piece, [&](std::int64_t cell, std::int64_t end) {
          for (std::int64_t row = cell / width, col = cell % width; cell < end; ++row, col = 0) {
            const Box box = Box::at(rows + 4 * row, format);
            const T* cols = reinterpret_cast<const T*>(data[2]) + 4 * (row / height * width);
            for (; col < width && cell < end; ++col, ++cell) {
              out[cell] = iou(box, Box::at(cols + 4 * col, format));
            }
          }
        });
      });
}

template <class T>
void launch_nms(const Array& result, const Array& boxes, const NmsOptions& options, double valid) {
  using Suppressor = detail::Suppressor<T>;
  const std::int64_t rows = boxes.shape()[boxes.rank() - 2];
  const std::int64_t cells = std::max<std::int64_t>(rows * boxes.shape().back(), 1);
  detail::launch(
      "box_nms", {detail::output(result), detail::input(boxes)},
      [rows, cells, count = boxes.size() / cells, as_indices = result.dtype() == DType::int64,
       suppressor = Suppressor(options, static_cast<T>(valid), boxes.shape().back())](
          Context& context, std::byte* const* data) {
        context.parallel_for(
            count, cells_a_piece / (16 * cells) + 1, [&](std::int64_t i, std::int64_t end) {
              const std::span candidates = scratch<typename Suppressor::Candidate>(context, rows);
              const std::span nodes = scratch<typename Suppressor::Node>(context, rows);
              for (; i < end; ++i) {
                const T* matrix = reinterpret_cast<const T*>(data[1]) + i * cells;
                if (as_indices) {
                  suppressor.write_indices(reinterpret_cast<std::int64_t*>(data[0]) + i * rows,
                                           matrix, candidates, nodes);
                } else {
                  suppressor.write_rows(reinterpret_cast<T*>(data[0]) + i * cells, matrix,
                                        candidates, nodes);
                }
              }
            });
      });
}

template <class T, bool ascending>
void launch_matching(const Matching& result, const Array& scores, std::int64_t count,
                     const MatchingOptions& options) {
  const std::int64_t n = result.rows.shape().back();
  const std::int64_t m = result.cols.shape().back();
  const auto threshold = static_cast<T>(options.threshold);
  const std::int64_t topk = options.topk;
  detail::launch(
      "bipartite_matching",
      {detail::output(result.rows), detail::output(result.cols), detail::input(scores)},
      [=](Context& context, std::byte* const* data) {
        auto* rows = reinterpret_cast<std::int64_t*>(data[0]);
        auto* cols = reinterpret_cast<std::int64_t*>(data[1]);
        const auto* cells = reinterpret_cast<const T*>(data[2]);
        context.parallel_for(
            count, cells_a_piece / (n * m + 1) + 1, [&](std::int64_t i, std::int64_t end) {
              const std::span path = scratch<std::int64_t>(context, detail::matching_scratch(n, m));
              for (; i < end; ++i) {
                detail::GreedyMatcher<T, ascending>(cells + i * n * m, n, m, rows + i * n,
                                                    cols + i * m, threshold)
                    .match(topk, path.data());
              }
            });
      });
}

template <class T>
auto matching_launcher(bool ascending) {
  return ascending ? launch_matching<T, true> : launch_matching<T, false>;
}

void require_boxes(const Array& boxes, int least_rank, const char* name) {
  detail::require_handle(boxes, name);
  if (boxes.rank() < least_rank || boxes.shape().back() != 4) {
    fail<ValueError>(name, "boxes must have shape (..., ", least_rank == 2 ? "N, " : "", "4), not ",
                     boxes.shape());
  }
}

Array overlaps(const char* name, const Shape& shape, const Array& a, const Array& b,
               std::int64_t height, std::int64_t width, BoxFormat format) {
  const Placement where = detail::placement_of(a, name);
  const DType a_dtype = real_dtype(a, name);
  const DType b_dtype = real_dtype(b, name);
  // The area of a modest box would overflow float16.
  const DType working = std::max(detail::loop_dtype(a_dtype), detail::loop_dtype(b_dtype));

  const Array result = ArrayMaker::fresh(shape, working, where, name);
  const auto launch = !a.device().is_cpu()        ? detail::cuda::box_iou
                      : working == DType::float64 ? launch_iou<double>
                                                  : launch_iou<float>;
  launch(result, detail::packed(a, working, name), detail::packed(b, working, name), height, width,
         format);
  return detail::packed(result, a_dtype == b_dtype ? a_dtype : working, name);
}

Array suppressed(const char* name, const Array& boxes, const NmsOptions& options, bool as_indices) {
  Engine& engine = detail::host_engine_of(boxes, name);
  const DType dtype = real_dtype(boxes, name);
  if (boxes.rank() < 2)
    fail<ValueError>(name, "boxes must have shape (..., N, K), not ", boxes.shape());
  const auto require_columns = [&](const char* option, std::int64_t first, std::int64_t count) {
    if (first < 0 || first + count > boxes.shape().back()) {
      fail<ValueError>(name, option, " ", first, " does not fit rows of ", boxes.shape().back(),
                       " columns");
    }
  };
  require_columns("coord_start", options.coord_start, 4);
  require_columns("score_index", options.score_index, 1);
  if (options.id_index >= 0) require_columns("id_index", options.id_index, 1);
  if (std::isnan(options.overlap_thresh) || std::isnan(options.valid_thresh)) {
    fail<ValueError>(name, "a threshold must not be NaN");
  }

  const DType working = detail::loop_dtype(dtype);
  const Array result =
      as_indices ? ArrayMaker::fresh(all_but_last(boxes.shape(), 1), DType::int64, engine, name)
                 : ArrayMaker::fresh(boxes.shape(), working, engine, name);
  const auto launch = working == DType::float64 ? launch_nms<double> : launch_nms<float>;
  launch(result, detail::packed(boxes, working, name), options,
         rounded(options.valid_thresh, dtype));
  return as_indices ? result : detail::packed(result, dtype, name);
}

}  // namespace

Array box_iou(const Array& a, const Array& b, BoxFormat format) {
  constexpr const char* name = "box_iou";
  Shape shape;
  for (const Array* boxes : {&a, &b}) {
    require_boxes(*boxes, 1, name);
    shape.append(all_but_last(boxes->shape(), 1));
  }
  return overlaps(name, shape, a, b, a.size() / 4, b.size() / 4, format);
}

Array batched_box_iou(const Array& a, const Array& b, BoxFormat format) {
  constexpr const char* name = "batched_box_iou";
  for (const Array* boxes : {&a, &b}) require_boxes(*boxes, 2, name);
  const Shape batch =
      detail::broadcast_shapes(all_but_last(a.shape(), 2), all_but_last(b.shape(), 2), name);
  const auto each = [&](std::int64_t rows, std::int64_t cols) {
    Shape shape = batch;
    shape.append(std::array{rows, cols});
    return shape;
  };
  const std::int64_t height = a.shape()[a.rank() - 2];
  const std::int64_t width = b.shape()[b.rank() - 2];
  return overlaps(name, each(height, width), broadcast_to(a, each(height, 4)),
                  broadcast_to(b, each(width, 4)), height, width, format);
}

Array box_nms(const Array& boxes, const NmsOptions& options) {
  return suppressed("box_nms", boxes, options, false);
}

Array box_nms_indices(const Array& boxes, const NmsOptions& options) {
  return suppressed("box_nms_indices", boxes, options, true);
}

Matching bipartite_matching(const Array& scores, const MatchingOptions& options) {
  constexpr const char* name = "bipartite_matching";
  const Placement where = detail::placement_of(scores, name);
  const DType dtype = real_dtype(scores, name);
  if (scores.rank() < 2) {
    fail<ValueError>(name, "scores must have shape (..., N, M), not ", scores.shape());
  }
  const double threshold = options.threshold;
  if (std::isnan(threshold)) fail<ValueError>(name, "the threshold must not be NaN");

  Shape cols_shape = all_but_last(scores.shape(), 2);
  cols_shape.push_back(scores.shape().back());
  Matching result = {ArrayMaker::fresh(all_but_last(scores.shape(), 1), DType::int64, where, name),
                     ArrayMaker::fresh(cols_shape, DType::int64, where, name)};
  const std::int64_t sides = result.rows.shape().back() + result.cols.shape().back();
  const std::int64_t matrices = sides == 0 ? 0 : (result.rows.size() + result.cols.size()) / sides;
  const auto launch = !scores.device().is_cpu() ? detail::cuda::match
                      : dtype == DType::float64 ? matching_launcher<double>(options.ascending)
                                                : matching_launcher<float>(options.ascending);
  launch(result, detail::packed(scores, detail::loop_dtype(dtype), name), matrices,
         {rounded(threshold, dtype), options.ascending, options.topk});
  return result;
}

}  // namespace plait
