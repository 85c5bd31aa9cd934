#include "plait/ops/detection.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "../cpu/box.h"
#include "../cpu/matching.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/storage/scratch.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Extents;
using detail::fail;

// Cells for each piece of a parallel loop.
constexpr std::int64_t grain = 1 << 15;

// The floating-point dtype that the values of `x` count as.
DType real_dtype(const Array& x, const char* caller) {
  const detail::Kind kind = detail::info(x.dtype()).kind;
  if (kind == detail::Kind::complex)
    fail<TypeError>(caller, "expected real numbers, not ", x.dtype());
  return kind == detail::Kind::real ? x.dtype() : DType::float64;
}

// Kernels exist for float32 and float64. The area of a modest box would overflow float16.
DType working_dtype(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

Extents all_but_last(const Shape& shape, std::size_t count) {
  return Extents(shape).first(shape.size() - count);
}

template <class T>
void launch_iou(const Array& result, const Array& a, const Array& b, BoxFormat format) {
  using Box = detail::Box<T>;
  detail::launch("box_iou", {detail::output(result), detail::input(a), detail::input(b)},
                 [size = result.size(), width = b.size() / 4, format](Context& context,
                                                                      std::byte* const* data) {
                   auto* out = reinterpret_cast<T*>(data[0]);
                   const auto* rows = reinterpret_cast<const T*>(data[1]);
                   const auto* cols = reinterpret_cast<const T*>(data[2]);
                   context.parallel_for(size, grain, [&](std::int64_t cell, std::int64_t end) {
                     for (std::int64_t row = cell / width, col = cell % width; cell < end;
                          ++row, col = 0) {
                       const Box box = Box::at(rows + 4 * row, format);
                       for (; col < width && cell < end; ++col, ++cell) {
                         out[cell] = iou(box, Box::at(cols + 4 * col, format));
                       }
                     }
                   });
                 });
}

template <class T, bool ascending>
void launch_matching(const Matching& result, const Array& scores, T threshold, std::int64_t topk) {
  using Matcher = detail::GreedyMatcher<T, ascending>;
  const std::int64_t n = result.rows.shape().back();
  const std::int64_t m = result.cols.shape().back();
  const std::int64_t count = n + m == 0 ? 0 : (result.rows.size() + result.cols.size()) / (n + m);
  detail::launch(
      "bipartite_matching",
      {detail::output(result.rows), detail::output(result.cols), detail::input(scores)},
      [=](Context& context, std::byte* const* data) {
        auto* rows = reinterpret_cast<std::int64_t*>(data[0]);
        auto* cols = reinterpret_cast<std::int64_t*>(data[1]);
        const auto* cells = reinterpret_cast<const T*>(data[2]);
        context.parallel_for(count, grain / (n * m + 1) + 1, [&](std::int64_t i, std::int64_t end) {
          const std::span path = scratch<std::int64_t>(context, Matcher::scratch_size(n, m));
          for (; i < end; ++i) {
            Matcher(cells + i * n * m, {rows + i * n, rows + (i + 1) * n},
                    {cols + i * m, cols + (i + 1) * m}, threshold)
                .match(topk, path);
          }
        });
      });
}

template <class T>
void launch_matching(const Matching& result, const Array& scores, T threshold,
                     const MatchingOptions& options) {
  const auto launch = options.ascending ? launch_matching<T, true> : launch_matching<T, false>;
  launch(result, detail::packed(scores, dtype_of<T>, "bipartite_matching"), threshold,
         options.topk);
}

}  // namespace

Array box_iou(const Array& a, const Array& b, BoxFormat format) {
  constexpr const char* name = "box_iou";
  Engine& engine = detail::engine_of(a, name);
  Shape shape;
  for (const Array* boxes : {&a, &b}) {
    if (boxes->rank() == 0 || boxes->shape().back() != 4) {
      fail<ValueError>(name, "boxes must have shape (..., 4), not ", boxes->shape());
    }
    shape.append(all_but_last(boxes->shape(), 1));
  }
  const DType a_dtype = real_dtype(a, name);
  const DType b_dtype = real_dtype(b, name);
  const DType working = std::max(working_dtype(a_dtype), working_dtype(b_dtype));

  const Array result = ArrayMaker::fresh(shape, working, engine, name);
  const auto launch = working == DType::float64 ? launch_iou<double> : launch_iou<float>;
  launch(result, detail::packed(a, working, name), detail::packed(b, working, name), format);
  return detail::packed(result, a_dtype == b_dtype ? a_dtype : working, name);
}

Matching bipartite_matching(const Array& scores, const MatchingOptions& options) {
  constexpr const char* name = "bipartite_matching";
  Engine& engine = detail::engine_of(scores, name);
  const DType dtype = real_dtype(scores, name);
  if (scores.rank() < 2) {
    fail<ValueError>(name, "scores must have shape (..., N, M), not ", scores.shape());
  }
  const double threshold = options.threshold;
  if (std::isnan(threshold)) fail<ValueError>(name, "the threshold must not be NaN");

  Shape cols_shape = all_but_last(scores.shape(), 2);
  cols_shape.push_back(scores.shape().back());
  Matching result = {ArrayMaker::fresh(all_but_last(scores.shape(), 1), DType::int64, engine, name),
                     ArrayMaker::fresh(cols_shape, DType::int64, engine, name)};
  if (dtype == DType::float64) {
    launch_matching<double>(result, scores, threshold, options);
  } else if (dtype == DType::float32) {
    launch_matching<float>(result, scores, static_cast<float>(threshold), options);
  } else if (dtype == DType::float16) {
    launch_matching<float>(result, scores, Float16(threshold), options);
  } else {
    launch_matching<float>(result, scores, BFloat16(threshold), options);
  }
  return result;
}

}  // namespace plait
