#pragma once

// Reductions, one for each row of table.h:
//
//   Array sum(x, axes = {}, {.keepdims = false, .dtype = {}});
//
// Their bits depend on neither the thread count nor the processor. min, max, argmin and argmax
// throw `TypeError` for a complex dtype, and `ValueError` over an axis of length 0. Over
// several axes, argmin and argmax count those axes' elements in row-major order.

#include <array>
#include <cstdint>
#include <optional>

#include "plait/ops/array.h"
#include "plait/ops/axes.h"
#include "plait/ops/table.h"

namespace plait {

struct ReduceOptions {
  /// Whether the reduced axes stay, with length 1.
  bool keepdims = false;
  /// What the elements are converted to first, and the result's dtype. Only sum, prod and mean take
  /// it.
  std::optional<DType> dtype = {};
};

namespace detail {

enum class Reduction : std::uint8_t {
#define PLAIT_ROW(name, description) name,
  PLAIT_DETAIL_REDUCTIONS(PLAIT_ROW)
#undef PLAIT_ROW
};

struct ReductionInfo {
  Reduction id;
  const char* name;
  const char* description;
};

inline constexpr std::array reduction_table = {
#define PLAIT_ROW(name, description) ReductionInfo{Reduction::name, #name, description},
    PLAIT_DETAIL_REDUCTIONS(PLAIT_ROW)
#undef PLAIT_ROW
};

[[nodiscard]] Array reduce(Reduction id, const Array& x, const Axes& axes,
                           const ReduceOptions& options);

}  // namespace detail

#define PLAIT_ROW(name, description)                                     \
  [[nodiscard]] inline Array name(const Array& x, const Axes& axes = {}, \
                                  const ReduceOptions& options = {}) {   \
    return detail::reduce(detail::Reduction::name, x, axes, options);    \
  }
PLAIT_DETAIL_REDUCTIONS(PLAIT_ROW)
#undef PLAIT_ROW

struct VarianceOptions {
  /// The squares are divided by their number less this: 1 estimates from a sample.
  double correction = 0;
  bool keepdims = false;
};

/// The mean squared distance from the mean, and its square root. They are real also for a complex
/// `x`, float64 for booleans and integers, and NaN unless there are more elements than
/// `correction`.
[[nodiscard]] Array var(const Array& x, const Axes& axes = {}, const VarianceOptions& options = {});
[[nodiscard]] Array std(const Array& x, const Axes& axes = {}, const VarianceOptions& options = {});

struct CumulativeOptions {
  /// Whether the result starts with a 0, or a 1 for products, and so is one longer.
  bool include_initial = false;
  /// What the elements are converted to first, and the result's dtype.
  std::optional<DType> dtype = {};
};

/// The running sums or products along `axis`, in the dtype of `sum`. Leaving the axis out throws
/// `ValueError` if there is more than one.
[[nodiscard]] Array cumulative_sum(const Array& x, std::optional<int> axis = {},
                                   const CumulativeOptions& options = {});
[[nodiscard]] Array cumulative_prod(const Array& x, std::optional<int> axis = {},
                                    const CumulativeOptions& options = {});

}  // namespace plait
