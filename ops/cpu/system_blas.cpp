#include "cpu/blas.h"

namespace plait::detail {

Blas blas() noexcept {
  return {cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm,
          cblas_sgemv, cblas_dgemv, cblas_sdot,  cblas_ddot};
}

unsigned blas_buffers() noexcept { return fewest_blas_buffers; }

}  // namespace plait::detail
