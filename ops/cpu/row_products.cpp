#include "cpu/row_products.h"

#include <algorithm>
#include <cstdint>

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/row_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Rows that share each load of the vector. Each has two sums in flight.
constexpr std::int64_t group = 4;

template <class T>
void multiply_rows(const GemmParams& params, T* result, const T* a, const T* b, bool adds) {
  constexpr hn::ScalableTag<T> d;
  constexpr std::int64_t lanes = hn::MaxLanes(d);
  const std::int64_t length = params.k;
  // The last vector overlaps the one before.
  const auto repeated = hn::FirstN(d, static_cast<std::size_t>(-length & (lanes - 1)));
  for (std::int64_t first = 0; first < params.m; first += group) {
    const T* rows[group];
    hn::Vec<hn::ScalableTag<T>> even[group];
    hn::Vec<hn::ScalableTag<T>> odd[group];
    for (std::int64_t i = 0; i < group; ++i) {
      rows[i] = a + std::min(first + i, params.m - 1) * params.a.stride;
      even[i] = odd[i] = hn::Zero(d);
    }
    std::int64_t at = 0;
    for (; at + 2 * lanes < length; at += 2 * lanes) {
      for (std::int64_t i = 0; i < group; ++i) {
        even[i] = hn::MulAdd(hn::LoadU(d, rows[i] + at), hn::LoadU(d, b + at), even[i]);
        odd[i] =
            hn::MulAdd(hn::LoadU(d, rows[i] + at + lanes), hn::LoadU(d, b + at + lanes), odd[i]);
      }
    }
    T sums[group];
    for (std::int64_t i = 0; i < group; ++i) {
      if (at + lanes < length)
        even[i] = hn::MulAdd(hn::LoadU(d, rows[i] + at), hn::LoadU(d, b + at), even[i]);
      const auto last =
          hn::Mul(hn::LoadU(d, rows[i] + length - lanes), hn::LoadU(d, b + length - lanes));
      odd[i] = hn::Add(odd[i], hn::IfThenZeroElse(repeated, last));
      sums[i] = hn::GetLane(hn::SumOfLanes(d, hn::Add(even[i], odd[i])));
    }
    for (std::int64_t i = 0; i < std::min(group, params.m - first); ++i) {
      T& element = result[(first + i) * params.result_stride];
      element = adds ? element + sums[i] : sums[i];
    }
  }
}

}  // namespace

void multiply_rows_of(const GemmParams& params, std::byte* result, const std::byte* a,
                      const std::byte* b, bool adds) {
  if (params.dtype == DType::float32) {
    multiply_rows(params, reinterpret_cast<float*>(result), reinterpret_cast<const float*>(a),
                  reinterpret_cast<const float*>(b), adds);
  } else {
    multiply_rows(params, reinterpret_cast<double*>(result), reinterpret_cast<const double*>(a),
                  reinterpret_cast<const double*>(b), adds);
  }
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(multiply_rows_of);

void row_products(const GemmParams& params, std::byte* result, const std::byte* a,
                  const std::byte* b, bool adds) {
  HWY_DYNAMIC_DISPATCH(multiply_rows_of)(params, result, a, b, adds);
}

}  // namespace plait::detail
#endif
