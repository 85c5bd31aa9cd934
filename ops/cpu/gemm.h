#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/engine/context.h"
#include "plait/ops/dtype.h"

namespace plait::detail {

/// A matrix as BLAS describes one: packed rows, or packed columns, `stride` elements apart.
struct GemmLayout {
  std::int64_t stride;
  bool by_columns;

  [[nodiscard]] std::int64_t row_step() const { return by_columns ? 1 : stride; }
  [[nodiscard]] std::int64_t col_step() const { return by_columns ? stride : 1; }
};

/// An `(m, k)` matrix times a `(k, n)` one. Every number is positive and fits an `int`.
struct GemmParams {
  DType dtype;  ///< float32, float64, a complex one, or a 64-bit integer.
  std::int64_t m, n, k;
  GemmLayout a, b;
  std::int64_t result_stride;
};

/// A thread's right to call BLAS, which takes one of a fixed number of buffers for each call and
/// crashes when they run out. Making one waits until a buffer is sure to be free, so its holder
/// must wait for nothing.
class BlasPermit {
 public:
  BlasPermit() noexcept;
  BlasPermit(const BlasPermit&) = delete;
  BlasPermit& operator=(const BlasPermit&) = delete;
  ~BlasPermit();
};

/// Sets `result` to the product, on this thread.
void gemm(const BlasPermit& permit, const GemmParams& params, std::byte* result, const std::byte* a,
          const std::byte* b);

/// The kernel for the product of two vectors, with the operands result, a and b.
struct Dot {
  void operator()(Context& context, std::byte* const* data) const;
  /// Gives the same bits on this thread, if the length is at most a `part`.
  void run_alone(std::byte* const* data) const;

  [[nodiscard]] double cost() const noexcept;

  /// The elements in each call to BLAS, which fix the bits.
  static constexpr std::int64_t part = 1 << 14;

  DType dtype;  ///< float32 or float64.
  std::int64_t length;
  std::int64_t a_stride, b_stride;  ///< Each fits an `int`, and is not 0.
};

/// Whether a call to BLAS would take longer than the product itself.
[[nodiscard]] inline bool is_tiny(const GemmParams& params) {
  return params.k <= 8 && params.m * params.n <= 64 && info(params.dtype).kind != Kind::complex;
}
/// For a run of tiny products, as a `Loop` with the operands result, a and b.
void tiny_gemms(const GemmParams& params, std::byte* const* data, const std::int64_t* steps,
                std::int64_t count);

}  // namespace plait::detail
