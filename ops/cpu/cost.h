#pragma once

// How long kernels take, and when to share one between threads. A *cost* is in nanoseconds for each
// element. It need only be right to within a factor of about two, and no result depends on it.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "plait/engine/context.h"

namespace plait::detail {

/// To read or write a byte of packed elements, in cache.
inline constexpr double byte_time = 0.01;
/// To fetch or store an element on its own, or to convert it through a buffer.
inline constexpr double strided_time = 0.25;
/// A parallel piece of this many nanoseconds repays its taking.
inline constexpr double piece_time = 2048;

/// Whether work of this many nanoseconds repays calling another core, and its fetching the data.
[[nodiscard]] inline bool is_worth_sharing(double work) noexcept { return work > 8000; }

/// The elements for each parallel piece of work with this cost.
[[nodiscard]] inline std::int64_t grain_for(double cost) noexcept {
  return std::bit_floor(static_cast<std::uint32_t>(std::clamp(piece_time / cost, 256.0, 0x1p20)));
}

/// Calls `piece` on ranges that cover `count` elements of this cost, in parallel if that pays.
inline void share_out(const Context& context, std::int64_t count, double cost,
                      FunctionRef<void(std::int64_t, std::int64_t)> piece) {
  if (!is_worth_sharing(static_cast<double>(count) * cost)) return piece(0, count);
  context.parallel_for(count, grain_for(cost), piece);
}

}  // namespace plait::detail
