#pragma once

#include <cstddef>

#include "cpu/gemm.h"

namespace plait::detail {

/// Whether `row_products` serves a product: that of a real matrix with long packed rows, and a
/// packed vector. OpenBLAS 0.3.21 uses neither AVX-512 for it nor enough sums to hide their
/// latency.
[[nodiscard]] inline bool is_row_products(const GemmParams& params) {
  const bool is_real = params.dtype == DType::float32 || params.dtype == DType::float64;
  return is_real && params.n == 1 && params.k >= 64 && params.m >= 4 && !params.a.by_columns &&
         params.b.row_step() == 1;
}

/// Sets `result` to the product, or adds the product to it, on this thread.
void row_products(const GemmParams& params, std::byte* result, const std::byte* a,
                  const std::byte* b, bool adds);

}  // namespace plait::detail
