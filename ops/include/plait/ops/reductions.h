#pragma once

// Reductions, one for each row of table.h:
//
//   Array sum(x, axes = {}, {.keepdims = false});
//
// Their bits depend on neither the thread count nor the processor. A complex dtype throws
// `TypeError`. min, max, argmin and argmax throw `ValueError` over an axis of length 0. Over
// several axes, argmin and argmax count those axes' elements in row-major order.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "plait/ops/array.h"
#include "plait/ops/axes.h"
#include "plait/ops/table.h"

namespace plait {

struct ReduceOptions {
  /// Whether the reduced axes stay, with length 1.
  bool keepdims = false;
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

[[nodiscard]] std::optional<Reduction> find_reduction(std::string_view name);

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

struct CumulativeOptions {
  /// Whether the result starts with a 0, and so is one longer.
  bool include_initial = false;
};

/// The running sums along `axis`, in the dtype of `sum`. Leaving the axis out throws `ValueError`
/// if there is more than one.
[[nodiscard]] Array cumulative_sum(const Array& x, std::optional<int> axis = {},
                                   const CumulativeOptions& options = {});

}  // namespace plait
