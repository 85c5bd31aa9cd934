#pragma once

// The BLAS that the build chose: private_blas.cpp or system_blas.cpp.

#include <cblas.h>

namespace plait::detail {

struct Blas {
  decltype(&cblas_sgemm) sgemm;
  decltype(&cblas_dgemm) dgemm;
  decltype(&cblas_cgemm) cgemm;
  decltype(&cblas_zgemm) zgemm;
  decltype(&cblas_sgemv) sgemv;
  decltype(&cblas_dgemv) dgemv;
  decltype(&cblas_sdot) sdot;
  decltype(&cblas_ddot) ddot;
};

[[nodiscard]] Blas blas() noexcept;

/// How many threads may be in it at once. OpenBLAS has at least this many buffers.
[[nodiscard]] unsigned blas_buffers() noexcept;
inline constexpr unsigned fewest_blas_buffers = 50;

}  // namespace plait::detail
