#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusion/step.h"

namespace plait::detail {

/// Up to this many elements, planning a step would take longer than it saves.
inline constexpr std::int64_t too_small_to_fuse = 1024;

/// The product of the first `depth` extents.
[[nodiscard]] std::int64_t rows_of(const Shape& shape, std::size_t depth);

/// Steps that go through memory together. Their shapes share some leading axes, and an index on
/// those is a *row*. No row depends on another, so all steps can run on a few rows while those are
/// in cache. If all axes are shared, a row is one element.
struct Pass {
  [[nodiscard]] const Shape& shape() const noexcept { return steps.back()->shape; }
  /// Whether any range of its rows can run by itself, in cache.
  [[nodiscard]] bool is_divisible() const;

  std::span<const Step* const> steps;  ///< In the order of their calls.
  std::size_t depth;                   ///< How many axes are shared.
  std::int64_t largest;                ///< The size of a step.
  /// Of the reductions that gather elements from many rows. Then a row is one element.
  std::optional<Reducer::Cuts> cuts;
};

/// Reorders steps into passes that give the same result. The passes refer to `steps`. Every
/// buffer's number is below `buffers`.
[[nodiscard]] std::vector<Pass> group_into_passes(std::vector<const Step*>& steps,
                                                  std::size_t buffers);

}  // namespace plait::detail
