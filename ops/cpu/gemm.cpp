#include "cpu/gemm.h"

#include <semaphore.h>

#include <algorithm>
#include <array>
#include <complex>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/blas.h"
#include "cpu/cost.h"
#include "cpu/row_products.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// GCC 12's `std::counting_semaphore` can miss a wake-up.
sem_t* free_blas_buffers() {
  static sem_t semaphore;
  [[maybe_unused]] static const int status = sem_init(&semaphore, 0, blas_buffers());
  return &semaphore;
}

int narrow(std::int64_t value) { return static_cast<int>(value); }
CBLAS_TRANSPOSE transposition(GemmLayout x) { return x.by_columns ? CblasTrans : CblasNoTrans; }

template <class C, auto member>
void complex_product(const GemmParams& params, C* result, const C* a, const C* b, C beta) {
  const C one = 1;
  (blas().*member)(CblasRowMajor, transposition(params.a), transposition(params.b),
                   narrow(params.m), narrow(params.n), narrow(params.k), &one, a,
                   narrow(params.a.stride), b, narrow(params.b.stride), &beta, result,
                   narrow(params.result_stride));
}

// Sets `result` to the product plus `beta`, which is 0 or 1, times itself.
template <class T, auto gemm_member, auto gemv_member>
void real_product(const GemmParams& params, T* result, const T* a, const T* b, T beta) {
  if (is_row_products(params)) {
    return row_products(params, reinterpret_cast<std::byte*>(result),
                        reinterpret_cast<const std::byte*>(a),
                        reinterpret_cast<const std::byte*>(b), beta != 0);
  }
  const auto [blas_gemm, blas_gemv] = std::pair(blas().*gemm_member, blas().*gemv_member);
  const int m = narrow(params.m);
  const int n = narrow(params.n);
  const int k = narrow(params.k);
  const int a_stride = narrow(params.a.stride);
  const int b_stride = narrow(params.b.stride);
  const int result_stride = narrow(params.result_stride);
  const auto order = [](GemmLayout x) { return x.by_columns ? CblasColMajor : CblasRowMajor; };
  if (n == 1) {
    blas_gemv(order(params.a), CblasNoTrans, m, k, 1, a, a_stride, b, narrow(params.b.row_step()),
              beta, result, result_stride);
  } else if (m == 1) {
    blas_gemv(order(params.b), CblasTrans, k, n, 1, b, b_stride, a, narrow(params.a.col_step()),
              beta, result, 1);
  } else {
    blas_gemm(CblasRowMajor, transposition(params.a), transposition(params.b), m, n, k, 1, a,
              a_stride, b, b_stride, beta, result, result_stride);
  }
}

// Some of BLAS's loops add every term to one sum, which in float32 stops growing after 2^24.
template <class T, auto product>
void in_parts(const GemmParams& params, T* result, const T* a, const T* b) {
  constexpr std::int64_t most_terms = 1 << 16;
  GemmParams part = params;
  for (std::int64_t done = 0; done < params.k; done += most_terms) {
    part.k = std::min(most_terms, params.k - done);
    product(part, result, a + done * params.a.col_step(), b + done * params.b.row_step(),
            T(done == 0 ? 0 : 1));
  }
}

// BLAS takes no buffer for this, so it needs no permit.
template <class T, auto member>
T dot_of_part(const Dot& dot, std::byte* const* data, std::int64_t index) {
  const std::int64_t length = std::min(Dot::part, dot.length - index * Dot::part);
  const auto lowest = [&](const std::byte* first, std::int64_t stride) {
    return reinterpret_cast<const T*>(first) +
           (index * Dot::part + (stride < 0 ? length - 1 : 0)) * stride;
  };
  return (blas().*member)(static_cast<int>(length), lowest(data[1], dot.a_stride),
                          static_cast<int>(dot.a_stride), lowest(data[2], dot.b_stride),
                          static_cast<int>(dot.b_stride));
}

double dot_of_part(const Dot& dot, std::byte* const* data, std::int64_t index) {
  return dot.dtype == DType::float32 ? dot_of_part<float, &Blas::sdot>(dot, data, index)
                                     : dot_of_part<double, &Blas::ddot>(dot, data, index);
}

void store_real(std::byte* element, DType dtype, double value) {
  if (dtype == DType::float32) {
    *reinterpret_cast<float*>(element) = static_cast<float>(value);
  } else {
    *reinterpret_cast<double*>(element) = value;
  }
}

void integer_product(const GemmParams& params, std::uint64_t* result, const std::uint64_t* a,
                     const std::uint64_t* b) {
  for (std::int64_t i = 0; i < params.m; ++i) {
    std::uint64_t* __restrict row = result + i * params.result_stride;
    std::fill_n(row, params.n, 0);
    for (std::int64_t p = 0; p < params.k; ++p) {
      const std::uint64_t factor = a[i * params.a.row_step() + p * params.a.col_step()];
      for (std::int64_t j = 0; j < params.n; ++j) {
        row[j] += factor * b[p * params.b.row_step() + j * params.b.col_step()];
      }
    }
  }
}

template <class T, std::int64_t terms>
void tiny_products(const GemmParams params, std::byte* const* data, const std::int64_t* steps,
                   std::int64_t count) {
  const std::int64_t k = terms == 0 ? params.k : terms;
  for (std::int64_t at = 0; at < count; ++at) {
    auto* __restrict result = reinterpret_cast<T*>(data[0] + at * steps[0]);
    const auto* a = reinterpret_cast<const T*>(data[1] + at * steps[1]);
    const auto* b = reinterpret_cast<const T*>(data[2] + at * steps[2]);
    for (std::int64_t j = 0; j < params.n; ++j) {
      std::array<T, 8> column;
      for (std::int64_t p = 0; p < k; ++p)
        column[p] = b[p * params.b.row_step() + j * params.b.col_step()];
      for (std::int64_t i = 0; i < params.m; ++i) {
        T sum = 0;
        for (std::int64_t p = 0; p < k; ++p)
          sum += a[i * params.a.row_step() + p * params.a.col_step()] * column[p];
        result[i * params.result_stride + j] = sum;
      }
    }
  }
}

}  // namespace

BlasPermit::BlasPermit() noexcept {
  while (sem_wait(free_blas_buffers()) != 0) {  // A signal has interrupted it.
  }
}

BlasPermit::~BlasPermit() { sem_post(free_blas_buffers()); }

void Dot::operator()(Context& context, std::byte* const* data) const {
  if (length <= part) return run_alone(data);
  const std::span<double> sums = scratch<double>(context, ceil_div(length, part));
  const auto piece = [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) sums[i] = dot_of_part(*this, data, i);
  };
  if (is_worth_sharing(static_cast<double>(length) * cost())) {
    context.parallel_for(std::ssize(sums), 2, piece);
  } else {
    piece(0, std::ssize(sums));
  }
  store_real(data[0], dtype, std::accumulate(sums.begin(), sums.end(), 0.0));
}

double Dot::cost() const noexcept {
  const bool packed = a_stride == 1 && b_stride == 1;
  return packed ? 2 * byte_time * static_cast<double>(item_size(dtype)) : 2 * strided_time;
}

void Dot::run_alone(std::byte* const* data) const {
  store_real(data[0], dtype, dot_of_part(*this, data, 0));
}

void tiny_gemms(const GemmParams& params, std::byte* const* data, const std::int64_t* steps,
                std::int64_t count) {
  const auto run = [&]<class T>(T /*type*/) {
    const auto loop = params.k == 4   ? tiny_products<T, 4>
                      : params.k == 3 ? tiny_products<T, 3>
                                      : tiny_products<T, 0>;
    loop(params, data, steps, count);
  };
  if (params.dtype == DType::float32) return run(float{});
  if (params.dtype == DType::float64) return run(double{});
  run(std::uint64_t{});
}

void gemm(const BlasPermit& /*permit*/, const GemmParams& params, std::byte* result,
          const std::byte* a, const std::byte* b) {
  const auto call = [&]<class T>(void (*product)(const GemmParams&, T*, const T*, const T*)) {
    product(params, reinterpret_cast<T*>(result), reinterpret_cast<const T*>(a),
            reinterpret_cast<const T*>(b));
  };
  if (params.dtype == DType::float32) {
    call(in_parts<float, real_product<float, &Blas::sgemm, &Blas::sgemv>>);
  } else if (params.dtype == DType::float64) {
    call(in_parts<double, real_product<double, &Blas::dgemm, &Blas::dgemv>>);
  } else if (params.dtype == DType::complex64) {
    call(in_parts<std::complex<float>, complex_product<std::complex<float>, &Blas::cgemm>>);
  } else if (params.dtype == DType::complex128) {
    call(in_parts<std::complex<double>, complex_product<std::complex<double>, &Blas::zgemm>>);
  } else {
    call(integer_product);
  }
}

}  // namespace plait::detail
