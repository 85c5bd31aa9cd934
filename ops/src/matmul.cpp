#include "plait/ops/matmul.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "cpu/cost.h"
#include "cpu/gemm.h"
#include "cpu/gemm_tile.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::ceil_div;
using detail::Extents;
using detail::GemmLayout;

constexpr const char* matmul_name = "matmul";
constexpr std::int64_t longest_row = std::numeric_limits<int>::max();  // BLAS counts in `int`.

enum class Side : std::uint8_t { left, right };

// A factor as a stack of matrices. A vector is one row on the left, and one column on the right.
struct Stack {
  Stack(const Array& x, Side side) : cols(x.shape().back()), across(x.strides().back()) {
    if (x.rank() > 1) {
      const std::size_t rank = x.shape().size() - 2;
      batch = {Extents(x.shape()).first(rank), Extents(x.strides()).first(rank),
               item_size(x.dtype())};
      rows = x.shape()[rank];
      down = x.strides()[rank];
    } else if (side == Side::right) {
      std::swap(rows, cols);
      std::swap(down, across);
    }
    if (rows == 1) down = cols;
  }

  // Unset if BLAS cannot read the matrices where they lie.
  [[nodiscard]] std::optional<GemmLayout> layout() const {
    if (across == 1 && down >= cols && down <= longest_row) return GemmLayout{down, false};
    if ((rows == 1 || down == 1) && across >= rows && across <= longest_row)
      return GemmLayout{across, true};
    return std::nullopt;
  }

  detail::Strided batch;  // Where the matrices start.
  std::int64_t rows = 1, cols;
  std::int64_t down = 1, across;
};

// All of the machine's, whichever of them this process may use.
std::int64_t machine_cores() {
  static const std::int64_t cores = sysconf(_SC_NPROCESSORS_CONF);
  return cores;
}

// Cuts the products into tiles, one BLAS call each. BLAS rounds differently at a tile's edge, so
// the cuts follow the shapes and the machine, and never the thread count.
class ProductKernel {
 public:
  ProductKernel(DType dtype, const detail::Strided& results, const Stack& a, const Stack& b)
      : matrices_(results.shape, {results, a.batch, b.batch}),
        whole_{dtype, a.rows, b.cols, a.cols, *a.layout(), *b.layout(), b.cols},
        tile_(whole_, matrices_.size(), machine_cores()) {}

  void operator()(Context& context, std::byte* const* data) const {
    if (is_tiny(whole_)) {
      const auto loop = [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
        tiny_gemms(whole_, at, steps, count);
      };
      if (!detail::is_worth_sharing(time())) return matrices_.run(data, loop);
      return matrices_.run(context, data, loop, 256);
    }
    const std::int64_t tiles = tiles_down() * tiles_across();
    const auto piece = [&](std::int64_t i, std::int64_t end) {
      const detail::BlasPermit permit;
      for (; i < end; ++i) multiply_tile(permit, matrices_.at(data, i / tiles).data(), i % tiles);
    };
    const std::int64_t count = matrices_.size() * tiles;
    if (count == 1 || !detail::is_worth_sharing(time())) return piece(0, count);
    context.parallel_for(count, ceil_div(detail::GemmTile::grain, tile_.work(whole_)), piece);
  }

  /// Roughly, in nanoseconds on one core.
  [[nodiscard]] double time() const {
    const auto [m, n, k] = std::array{static_cast<double>(whole_.m), static_cast<double>(whole_.n),
                                      static_cast<double>(whole_.k)};
    const auto size = static_cast<double>(item_size(whole_.dtype));
    const bool is_loop = is_tiny(whole_) || detail::is_integer(whole_.dtype);
    const double multiplication = is_loop ? 0.3 : 0.003 * size;
    const double each = (is_loop ? 5 : 100) + (multiplication * m * n * k) +
                        (detail::byte_time * size * ((m * k) + (k * n) + (m * n)));
    return each * static_cast<double>(matrices_.size());
  }

  /// Whether it is one product that `run_alone` can do.
  [[nodiscard]] bool is_brief() const {
    if (matrices_.size() != 1) return false;
    return is_tiny(whole_) ||
           (tile_.height >= whole_.m && tile_.width >= whole_.n && time() <= detail::brief_work);
  }
  void run_alone(std::byte* const* data) const {
    if (is_tiny(whole_)) return tiny_gemms(whole_, data, std::array<std::int64_t, 3>().data(), 1);
    gemm(detail::BlasPermit(), whole_, data[0], data[1], data[2]);
  }

 private:
  [[nodiscard]] std::int64_t tiles_down() const { return ceil_div(whole_.m, tile_.height); }
  [[nodiscard]] std::int64_t tiles_across() const { return ceil_div(whole_.n, tile_.width); }

  void multiply_tile(const detail::BlasPermit& permit, std::byte* const* data,
                     std::int64_t tile) const {
    const std::int64_t row = tile / tiles_across() * tile_.height;
    const std::int64_t col = tile % tiles_across() * tile_.width;
    const std::int64_t size = item_size(whole_.dtype);
    detail::GemmParams params = whole_;
    params.m = std::min(tile_.height, params.m - row);
    params.n = std::min(tile_.width, params.n - col);
    gemm(permit, params, data[0] + (row * params.result_stride + col) * size,
         data[1] + row * params.a.row_step() * size, data[2] + col * params.b.col_step() * size);
  }

  detail::Walk matrices_;
  detail::GemmParams whole_;
  detail::GemmTile tile_;
};

bool is_dot(const Array& a, const Array& b) {
  const auto suits = [](const Array& x) {
    return x.rank() == 1 && x.strides()[0] != 0 && std::abs(x.strides()[0]) <= longest_row;
  };
  return suits(a) && suits(b) && detail::is_real(a.dtype());
}

void launch_dot(const Array& result, const Array& a, const Array& b) {
  const detail::Dot dot{result.dtype(), a.size(), a.strides()[0], b.strides()[0]};
  const detail::Operand operands[] = {detail::output(result), detail::input(a), detail::input(b)};
  const double cost = dot.cost();
  if (a.size() <= detail::Dot::part && static_cast<double>(a.size()) * cost <= detail::brief_work &&
      detail::run_briefly(operands, [&](std::byte* const* data) { dot.run_alone(data); })) {
    return;
  }
  detail::launch(matmul_name, operands, dot, {.cost = cost});
}

// The factors are not empty, have the result's dtype, and have layouts for BLAS.
void launch_product(const Array& result, const Array& a, const Array& b, std::size_t batch_rank) {
  Stack left(a, Side::left);
  const Stack right(b, Side::right);
  if (b.rank() <= 2 && a.rank() > 2 && a.contiguous()) {  // One tall product is faster than many.
    left.batch = {};
    left.rows = a.size() / left.cols;
    batch_rank = 0;
  }
  const detail::Strided results(Extents(result.shape()).first(batch_rank),
                                Extents(result.strides()).first(batch_rank),
                                item_size(result.dtype()));
  ProductKernel kernel(result.dtype(), results, left, right);
  const detail::Operand operands[] = {detail::output(result), detail::input(a), detail::input(b)};
  if (kernel.is_brief() &&
      detail::run_briefly(operands, [&](std::byte* const* data) { kernel.run_alone(data); }))
    return;
  const double cost =
      kernel.time() / static_cast<double>(std::max({result.size(), a.size(), b.size()}));
  detail::launch(matmul_name, operands, std::move(kernel), {.cost = cost});
}

// `shape` is the result's, of which the first `batch_rank` axes count matrices.
Array product(const Array& a, const Array& b, const Shape& shape, std::size_t batch_rank,
              DType dtype) {
  Engine& engine = detail::engine_of(a, matmul_name);
  if (a.size() == 0 || b.size() == 0) return zeros(shape, dtype, engine);
  const DType working = detail::info(dtype).kind >= detail::Kind::real ? detail::loop_dtype(dtype)
                        : dtype == DType::uint64                       ? dtype
                                                                       : DType::int64;
  Array result = detail::ArrayMaker::fresh(shape, working, engine, matmul_name);
  if (a.dtype() == working && b.dtype() == working && is_dot(a, b)) {
    launch_dot(result, a, b);
  } else {
    std::optional<Array> left;
    std::optional<Array> right;
    if (a.dtype() != working || !Stack(a, Side::left).layout())
      left = detail::packed(a, working, matmul_name);
    if (b.dtype() != working || !Stack(b, Side::right).layout())
      right = detail::packed(b, working, matmul_name);
    launch_product(result, left ? *left : a, right ? *right : b, batch_rank);
  }
  if (dtype == working) return result;
  return detail::packed(result, dtype, matmul_name);
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  for (const Array* x : {&a, &b}) (void)detail::host_engine_of(*x, matmul_name);
  const DType dtype = result_type(a.dtype(), b.dtype());
  if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[std::max(b.rank() - 2, 0)]) {
    detail::fail<ValueError>(matmul_name, "shapes ", a.shape(), " and ", b.shape(),
                             " do not fit (..., M, K) and (..., K, N)");
  }
  if (a.rank() == 1 && b.rank() == 1 && a.size() <= longest_row) return product(a, b, {}, 0, dtype);
  const Stack left(a, Side::left);
  const Stack right(b, Side::right);
  if (std::max(left.cols, right.cols) > longest_row) {
    detail::fail<ValueError>(matmul_name, "shapes ", a.shape(), " and ", b.shape(),
                             " have a row of more than ", longest_row, " elements");
  }
  Shape shape;
  if (a.rank() > 2 || b.rank() > 2)
    shape = detail::broadcast_shapes(left.batch.shape, right.batch.shape, matmul_name);
  const std::size_t batch_rank = shape.size();
  if (a.rank() > 1) shape.push_back(left.rows);
  if (b.rank() > 1) shape.push_back(right.cols);
  return product(a, b, shape, batch_rank, dtype);
}

}  // namespace plait
