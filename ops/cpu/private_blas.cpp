#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "cpu/blas.h"

// Plait's own copy of OpenBLAS, from cmake/openblas.cmake.
extern "C" {
decltype(cblas_sgemm) plait_cblas_sgemm;
decltype(cblas_dgemm) plait_cblas_dgemm;
decltype(cblas_cgemm) plait_cblas_cgemm;
decltype(cblas_zgemm) plait_cblas_zgemm;
decltype(cblas_sgemv) plait_cblas_sgemv;
decltype(cblas_dgemv) plait_cblas_dgemv;
decltype(cblas_sdot) plait_cblas_sdot;
decltype(cblas_ddot) plait_cblas_ddot;
decltype(openblas_get_config) plait_openblas_get_config;

// The `getenv` of Plait's OpenBLAS. Told to use one thread, OpenBLAS starts none of its own.
[[gnu::visibility("hidden")]] const char* plait_blas_getenv(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): it is called while the library loads.
  return std::string_view(name) == "OPENBLAS_NUM_THREADS" ? "1" : std::getenv(name);
}
}

namespace plait::detail {

Blas blas() noexcept {
  return {plait_cblas_sgemm, plait_cblas_dgemm, plait_cblas_cgemm, plait_cblas_zgemm,
          plait_cblas_sgemv, plait_cblas_dgemv, plait_cblas_sdot,  plait_cblas_ddot};
}

// OpenBLAS has two buffers for each thread that it was built for.
unsigned blas_buffers() noexcept {
  constexpr std::string_view key = "MAX_THREADS=";
  const std::string_view config = plait_openblas_get_config();
  unsigned threads = 0;
  if (const std::size_t at = config.find(key); at != std::string_view::npos) {
    std::from_chars(config.data() + at + key.size(), config.data() + config.size(), threads);
  }
  return std::max(2 * threads, fewest_blas_buffers);
}

}  // namespace plait::detail
