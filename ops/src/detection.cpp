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

// As NumPy 2 rounds a Python number that meets an array of this floating-point dtype.
double rounded(double value, DType dtype) {
  if (dtype == DType::float16) return Float16(value);
  if (dtype == DType::bfloat16) return BFloat16(value);
  return dtype == DType::float32 ? static_cast<float>(value) : value;
}

Extents all_but_last(const Shape& shape, std::size_t count) {
  return Extents(shape).first(shape.size() - count);
}

template <class T>
void launch_iou(const Array& result, const Array& a, const Array& b, BoxFormat format) {
  using Box = detail::Box<T>;
  detail::launch(
      "box_iou", {detail::output(result), detail::input(a), detail::input(b)},
      [size = result.size(), width = b.size() / 4, format](Context& context,
                                                           std::byte* const* data) {
        auto* out = reinterpret_cast<T*>(data[0]);
        const auto* rows = reinterpret_cast<const T*>(data[1]);
        const auto* cols = reinterpret_cast<const T*>(data[2]);
        context.parallel_for(size, cells_a_piece, [&](std::int64_t cell, std::int64_t end) {
          for (std::int64_t row = cell / width, col = cell % width; cell < end; ++row, col = 0) {
            const Box box = Box::at(rows + 4 * row, format);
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
      [rows, cells, count = boxes.size() / cells,
       suppressor = Suppressor(options, static_cast<T>(valid), boxes.shape().back())](
          Context& context, std::byte* const* data) {
        context.parallel_for(
            count, cells_a_piece / (16 * cells) + 1, [&](std::int64_t i, std::int64_t end) {
              const std::span candidates = scratch<typename Suppressor::Candidate>(context, rows);
              const std::span nodes = scratch<typename Suppressor::Node>(context, rows);
              for (; i < end; ++i) {
                suppressor.run(reinterpret_cast<T*>(data[0]) + i * cells,
                               reinterpret_cast<const T*>(data[1]) + i * cells, candidates, nodes);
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

}  // namespace

Array box_iou(const Array& a, const Array& b, BoxFormat format) {
  constexpr const char* name = "box_iou";
  const Placement where = detail::placement_of(a, name);
  Shape shape;
  for (const Array* boxes : {&a, &b}) {
    if (boxes->rank() == 0 || boxes->shape().back() != 4) {
      fail<ValueError>(name, "boxes must have shape (..., 4), not ", boxes->shape());
    }
    shape.append(all_but_last(boxes->shape(), 1));
  }
  const DType a_dtype = real_dtype(a, name);
  const DType b_dtype = real_dtype(b, name);
  // The area of a modest box would overflow float16.
  const DType working = std::max(detail::loop_dtype(a_dtype), detail::loop_dtype(b_dtype));

  const Array result = ArrayMaker::fresh(shape, working, where, name);
  const auto launch = !a.device().is_cpu()        ? detail::cuda::box_iou
                      : working == DType::float64 ? launch_iou<double>
                                                  : launch_iou<float>;
  launch(result, detail::packed(a, working, name), detail::packed(b, working, name), format);
  return detail::packed(result, a_dtype == b_dtype ? a_dtype : working, name);
}

Array box_nms(const Array& boxes, const NmsOptions& options) {
  constexpr const char* name = "box_nms";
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
  const Array result = ArrayMaker::fresh(boxes.shape(), working, engine, name);
  const auto launch = working == DType::float64 ? launch_nms<double> : launch_nms<float>;
  launch(result, detail::packed(boxes, working, name), options,
         rounded(options.valid_thresh, dtype));
  return detail::packed(result, dtype, name);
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
