#include "plait/ops/matmul.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <complex>
#include <limits>
#include <optional>

#include "cpu/gemm.h"
#include "cpu/gemm_tile.h"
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

// All of the machine's, whichever of them this process may use.
std::int64_t machine_cores() {
  static const std::int64_t cores = sysconf(_SC_NPROCESSORS_CONF);
  return cores;
}

// Cuts the products into tiles, one BLAS call each. BLAS rounds differently at a tile's edge, so
// the cuts follow the shapes and the machine, and never the thread count.
class ProductKernel {
 public:
  ProductKernel(const Array& result, const Array& a, const Array& b)
      : matrices_(batch_of(result).shape, {batch_of(result), batch_of(a), batch_of(b)}),
        whole_{result.dtype(), rows_of(a),    cols_of(b), cols_of(a),
               *layout_of(a),  *layout_of(b), cols_of(b)},
        tile_(whole_, matrices_.size(), machine_cores()) {}

  void operator()(Context& context, std::byte* const* data) const {
    if (matrices_.size() > 1 && is_tiny(whole_)) {
      const auto loop = [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
        tiny_gemms(whole_, at, steps, count);
      };
      return matrices_.run(context, data, loop, 256);
    }
    const std::int64_t tiles = tiles_down() * tiles_across();
    const std::int64_t grain = ceil_div(detail::GemmTile::grain, work());
    context.parallel_for(matrices_.size() * tiles, grain, [&](std::int64_t i, std::int64_t end) {
      const detail::BlasPermit permit;
      for (; i < end; ++i) multiply_tile(permit, matrices_.at(data, i / tiles).data(), i % tiles);
    });
  }

 private:
  [[nodiscard]] std::int64_t tiles_down() const { return ceil_div(whole_.m, tile_.height); }
  [[nodiscard]] std::int64_t tiles_across() const { return ceil_div(whole_.n, tile_.width); }
  [[nodiscard]] std::int64_t work() const { return tile_.height * tile_.width * whole_.k; }

  void multiply_tile(const detail::BlasPermit& permit, std::byte* const* data,
                     std::int64_t tile) const {
    const std::int64_t row = tile / tiles_across() * tile_.height;
    const std::int64_t col = tile % tiles_across() * tile_.width;
    const std::int64_t size = item_size(whole_.dtype);
    detail::GemmTask task = whole_;
    task.m = std::min(tile_.height, task.m - row);
    task.n = std::min(tile_.width, task.n - col);
    gemm(permit, task, data[0] + (row * task.result_stride + col) * size,
         data[1] + row * task.a.row_step() * size, data[2] + col * task.b.col_step() * size);
  }

  detail::Walk matrices_;
  detail::GemmTask whole_;
  detail::GemmTile tile_;
};

// As in `LaunchOptions`.
double cost_of_product(const Array& result, const Array& a, const Array& b) {
  const double each = detail::is_real(result.dtype()) ? 0.05 : 1;  // For a multiplication.
  return 1 + each * static_cast<double>(result.size()) * static_cast<double>(cols_of(a)) /
                 static_cast<double>(std::max({result.size(), a.size(), b.size()}));
}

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
                 ProductKernel(out, left, right), {.cost = cost_of_product(out, left, right)});
  return detail::packed(result, dtype, matmul_name);
}

// As four real products, which together do the same arithmetic.
Array complex_product(const Array& a, const Array& b, Shape shape, DType dtype) {
  const std::array left = {real(a), imag(a)};
  const std::array right = {real(b), imag(b)};
  const auto of = [&](int i, int j) {
    return product(left[i], right[j], shape, detail::part_dtype(dtype));
  };
  return (of(0, 0) - of(1, 1)) + (of(0, 1) + of(1, 0)) * std::complex(0.0, 1.0);
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  for (const Array* x : {&a, &b}) (void)detail::host_engine_of(*x, matmul_name);
  const DType dtype = result_type(a.dtype(), b.dtype());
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
  Array result = (detail::is_complex(dtype) ? complex_product : product)(left, right, batch, dtype);
  if (a.rank() == 1) result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

}  // namespace plait
