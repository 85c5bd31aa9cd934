#pragma once

#include <cstddef>
#include <cstdint>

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
struct GemmTask {
  DType dtype;  ///< float32, float64, or a 64-bit integer.
  std::int64_t m, n, k;
  GemmLayout a, b;
  std::int64_t result_stride;
};

/// Sets `result` to the product, on this thread. Any number of threads may call it at once.
void gemm(const GemmTask& task, std::byte* result, const std::byte* a, const std::byte* b);

}  // namespace plait::detail
