#include "plait/ops/matmul.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "cpu/gemm.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/views.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::ceil_div;
using detail::Extents;
using detail::GemmLayout;

constexpr const char* matmul_name = "matmul";
constexpr std::int64_t longest_row = std::numeric_limits<int>::max();  // BLAS counts in `int`.

std::int64_t rows_of(const Array& x) { return x.shape()[x.rank() - 2]; }
std::int64_t cols_of(const Array& x) { return x.shape().back(); }

// Where the matrices of `x` start.
detail::Strided batch_of(const Array& x) {
  const std::size_t rank = x.shape().size() - 2;
  return {Extents(x.shape()).first(rank), Extents(x.strides()).first(rank), item_size(x.dtype())};
}

// Unset if BLAS cannot read the matrices where they lie.
std::optional<GemmLayout> layout_of(const Array& x) {
  const std::int64_t rows = rows_of(x);
  const std::int64_t cols = cols_of(x);
  const std::int64_t down = rows == 1 ? cols : x.strides()[x.rank() - 2];
  const std::int64_t across = x.strides().back();
  if (across == 1 && down >= cols && down <= longest_row) return GemmLayout{down, false};
  if ((rows == 1 || down == 1) && across >= rows && across <= longest_row)
    return GemmLayout{across, true};
  return std::nullopt;
}

Array usable(const Array& x, DType dtype) {
  return x.dtype() == dtype && layout_of(x) ? x : detail::packed(x, dtype, matmul_name);
}

// Cuts the products into tiles, one BLAS call each. The cuts depend on the shapes alone, so the
// bits do not depend on the thread count.
class ProductKernel {
 public:
  ProductKernel(const Array& result, const Array& a, const Array& b)
      : matrices_(batch_of(result).shape, {batch_of(result), batch_of(a), batch_of(b)}),
        whole_{result.dtype(), rows_of(a),    cols_of(b), cols_of(a),
               *layout_of(a),  *layout_of(b), cols_of(b)},
        height_(whole_.m),
        width_(whole_.n) {
    // BLAS repacks both inputs for every tile, so large tiles are cheaper; small ones share better.
    const auto split = [&] {
      const bool few = matrices_.size() * tiles_down() * tiles_across() < 4;
      return std::max(height_, width_) > 512 ||
             (few && std::max(height_, width_) >= 128 && work() > 8 * grain);
    };
    while (split()) {
      std::int64_t& longer = height_ >= width_ ? height_ : width_;
      longer = ceil_div(longer, 32) * 16;
    }
  }

  void operator()(Context& context, std::byte* const* data) const {
    const std::int64_t tiles = tiles_down() * tiles_across();
    context.parallel_for(matrices_.size() * tiles, ceil_div(grain, work()),
                         [&](std::int64_t i, std::int64_t end) {
                           for (; i < end; ++i)
                             multiply_tile(matrices_.at(data, i / tiles).data(), i % tiles);
                         });
  }

 private:
  static constexpr std::int64_t grain = 1 << 19;  // Multiplications for each parallel piece.

  [[nodiscard]] std::int64_t tiles_down() const { return ceil_div(whole_.m, height_); }
  [[nodiscard]] std::int64_t tiles_across() const { return ceil_div(whole_.n, width_); }
  [[nodiscard]] std::int64_t work() const { return height_ * width_ * whole_.k; }

  void multiply_tile(std::byte* const* data, std::int64_t tile) const {
    const std::int64_t row = tile / tiles_across() * height_;
    const std::int64_t col = tile % tiles_across() * width_;
    const std::int64_t size = item_size(whole_.dtype);
    detail::GemmTask task = whole_;
    task.m = std::min(height_, task.m - row);
    task.n = std::min(width_, task.n - col);
    gemm(task, data[0] + (row * task.result_stride + col) * size,
         data[1] + row * task.a.row_step() * size, data[2] + col * task.b.col_step() * size);
  }

  detail::Walk matrices_;
  detail::GemmTask whole_;
  std::int64_t height_;
  std::int64_t width_;
};

// The product of two stacks of matrices, with the given batch shape.
Array product(const Array& a, const Array& b, Shape shape, DType dtype) {
  Engine& engine = detail::engine_of(a, matmul_name);
  shape.push_back(rows_of(a));
  shape.push_back(cols_of(b));
  if (a.size() == 0 || b.size() == 0) return zeros(shape, dtype, engine);

  const DType working = detail::is_real(dtype)   ? detail::loop_dtype(dtype)
                        : dtype == DType::uint64 ? dtype
                                                 : DType::int64;
  const Array result = detail::ArrayMaker::fresh(shape, working, engine, matmul_name);
  Array left = usable(a, working);
  const Array right = usable(b, working);
  Array out = result;
  if (right.rank() == 2 && left.contiguous()) {  // One tall product is faster than many.
    left = reshape(left, {-1, cols_of(a)});
    out = reshape(result, {-1, cols_of(b)});
  }
  detail::launch(matmul_name, {detail::output(out), detail::input(left), detail::input(right)},
                 ProductKernel(out, left, right));
  return detail::packed(result, dtype, matmul_name);
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  for (const Array* x : {&a, &b}) (void)detail::host_engine_of(*x, matmul_name);
  const DType dtype = result_type(a.dtype(), b.dtype());
  detail::refuse_complex(dtype, matmul_name);
  if (a.rank() == 0 || b.rank() == 0 || cols_of(a) != b.shape()[std::max(b.rank() - 2, 0)]) {
    detail::fail<ValueError>(matmul_name, "shapes ", a.shape(), " and ", b.shape(),
                             " do not fit (..., M, K) and (..., K, N)");
  }
  const Array left = a.rank() == 1 ? expand_dims(a, 0) : a;
  const Array right = b.rank() == 1 ? expand_dims(b, 1) : b;
  if (std::max(cols_of(left), cols_of(right)) > longest_row) {
    detail::fail<ValueError>(matmul_name, "shapes ", a.shape(), " and ", b.shape(),
                             " have a row of more than ", longest_row, " elements");
  }
  const Shape batch =
      detail::broadcast_shapes(batch_of(left).shape, batch_of(right).shape, matmul_name);
  Array result = product(left, right, batch, dtype);
  if (a.rank() == 1) result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

}  // namespace plait
