#include "cpu/gemm.h"

#include <semaphore.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/blas.h"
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

// Sets `result` to the product plus `beta` times itself.
template <class T, auto gemm_member, auto gemv_member>
void blas_product(const GemmTask& task, T* result, const T* a, const T* b, T beta) {
  const auto [blas_gemm, blas_gemv] = std::pair(blas().*gemm_member, blas().*gemv_member);
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  const int m = narrow(task.m);
  const int n = narrow(task.n);
  const int k = narrow(task.k);
  const int a_stride = narrow(task.a.stride);
  const int b_stride = narrow(task.b.stride);
  const int result_stride = narrow(task.result_stride);
  const auto order = [](GemmLayout x) { return x.by_columns ? CblasColMajor : CblasRowMajor; };
  const auto turned = [](GemmLayout x) { return x.by_columns ? CblasTrans : CblasNoTrans; };
  if (n == 1) {
    blas_gemv(order(task.a), CblasNoTrans, m, k, 1, a, a_stride, b, narrow(task.b.row_step()), beta,
              result, result_stride);
  } else if (m == 1) {
    blas_gemv(order(task.b), CblasTrans, k, n, 1, b, b_stride, a, narrow(task.a.col_step()), beta,
              result, 1);
  } else {
    blas_gemm(CblasRowMajor, turned(task.a), turned(task.b), m, n, k, 1, a, a_stride, b, b_stride,
              beta, result, result_stride);
  }
}

// Some of BLAS's loops add every term to one sum, which in float32 stops growing after 2^24.
template <class T, auto gemm_member, auto gemv_member>
void real_product(const GemmTask& task, T* result, const T* a, const T* b) {
  constexpr std::int64_t most_terms = 1 << 16;
  GemmTask part = task;
  for (std::int64_t done = 0; done < task.k; done += most_terms) {
    part.k = std::min(most_terms, task.k - done);
    blas_product<T, gemm_member, gemv_member>(part, result, a + done * task.a.col_step(),
                                              b + done * task.b.row_step(), done == 0 ? 0 : 1);
  }
}

// The parts depend on the length alone, so the bits do too. BLAS takes no buffer for them.
template <class T>
void dot_in_parts(const Dot& dot, Context& context, std::byte* const* data, auto blas_dot) {
  constexpr std::int64_t part = 1 << 14;
  const auto of_part = [&](std::int64_t index) -> T {
    const std::int64_t length = std::min(part, dot.length - index * part);
    const auto lowest = [&](const std::byte* first, std::int64_t stride) {
      return reinterpret_cast<const T*>(first) +
             (index * part + (stride < 0 ? length - 1 : 0)) * stride;
    };
    return blas_dot(static_cast<int>(length), lowest(data[1], dot.a_stride),
                    static_cast<int>(dot.a_stride), lowest(data[2], dot.b_stride),
                    static_cast<int>(dot.b_stride));
  };
  T& result = *reinterpret_cast<T*>(data[0]);
  if (dot.length <= part) {
    result = of_part(0);
    return;
  }
  const std::span<T> sums = scratch<T>(context, ceil_div(dot.length, part));
  context.parallel_for(std::ssize(sums), 2, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) sums[i] = of_part(i);
  });
  result = static_cast<T>(std::accumulate(sums.begin(), sums.end(), 0.0));
}

void integer_product(const GemmTask& task, std::uint64_t* result, const std::uint64_t* a,
                     const std::uint64_t* b) {
  for (std::int64_t i = 0; i < task.m; ++i) {
    std::uint64_t* __restrict row = result + i * task.result_stride;
    std::fill_n(row, task.n, 0);
    for (std::int64_t p = 0; p < task.k; ++p) {
      const std::uint64_t factor = a[i * task.a.row_step() + p * task.a.col_step()];
      for (std::int64_t j = 0; j < task.n; ++j) {
        row[j] += factor * b[p * task.b.row_step() + j * task.b.col_step()];
      }
    }
  }
}

template <class T, std::int64_t terms>
void tiny_products(const GemmTask task, std::byte* const* data, const std::int64_t* steps,
                   std::int64_t count) {
  const std::int64_t k = terms == 0 ? task.k : terms;
  for (std::int64_t at = 0; at < count; ++at) {
    auto* __restrict result = reinterpret_cast<T*>(data[0] + at * steps[0]);
    const auto* a = reinterpret_cast<const T*>(data[1] + at * steps[1]);
    const auto* b = reinterpret_cast<const T*>(data[2] + at * steps[2]);
    for (std::int64_t j = 0; j < task.n; ++j) {
      std::array<T, 8> column;
      for (std::int64_t p = 0; p < k; ++p)
        column[p] = b[p * task.b.row_step() + j * task.b.col_step()];
      for (std::int64_t i = 0; i < task.m; ++i) {
        T sum = 0;
        for (std::int64_t p = 0; p < k; ++p)
          sum += a[i * task.a.row_step() + p * task.a.col_step()] * column[p];
        result[i * task.result_stride + j] = sum;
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
  if (dtype == DType::float32) return dot_in_parts<float>(*this, context, data, blas().sdot);
  dot_in_parts<double>(*this, context, data, blas().ddot);
}

void tiny_gemms(const GemmTask& task, std::byte* const* data, const std::int64_t* steps,
                std::int64_t count) {
  const auto run = [&]<class T>(T /*type*/) {
    const auto loop = task.k == 4   ? tiny_products<T, 4>
                      : task.k == 3 ? tiny_products<T, 3>
                                    : tiny_products<T, 0>;
    loop(task, data, steps, count);
  };
  if (task.dtype == DType::float32) return run(float{});
  task.dtype == DType::float64 ? run(double{}) : run(std::uint64_t{});
}

void gemm(const BlasPermit& /*permit*/, const GemmTask& task, std::byte* result, const std::byte* a,
          const std::byte* b) {
  const auto call = [&]<class T>(void (*product)(const GemmTask&, T*, const T*, const T*)) {
    product(task, reinterpret_cast<T*>(result), reinterpret_cast<const T*>(a),
            reinterpret_cast<const T*>(b));
  };
  if (task.dtype == DType::float32) {
    call(real_product<float, &Blas::sgemm, &Blas::sgemv>);
  } else if (task.dtype == DType::float64) {
    call(real_product<double, &Blas::dgemm, &Blas::dgemv>);
  } else {
    call(integer_product);
  }
}

}  // namespace plait::detail
