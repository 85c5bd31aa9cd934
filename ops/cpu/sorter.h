#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "plait/engine/context.h"
#include "plait/ops/dtype.h"

namespace plait::detail {

/// Packed lines, each to be sorted on its own.
struct SortParams {
  DType dtype;  ///< A `loop_dtype` of 4 or 8 bytes.
  bool descending;
  std::int64_t lines;
  std::int64_t length;
  int threads;  ///< How many could share the work. The result does not depend on that.
};

/// Roughly, in nanoseconds for each key of this `size`. An index doubles the size of a key.
[[nodiscard]] inline double sort_cost(std::int64_t length, std::int64_t size) {
  const auto bits = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(length)));
  return (2 + bits) * static_cast<double>(size) / (length > 512 ? 32 : 48);
}

void sort_values(Context& context, const SortParams& params, std::byte* sorted, const std::byte* x);

/// The first `count` indices of each line's stable order, and their values unless that is null.
/// A line of more than 2^32 elements needs a dtype of 8 bytes.
void sort_indices(Context& context, const SortParams& params, std::int64_t count,
                  std::int64_t* indices, std::byte* values, const std::byte* x);

}  // namespace plait::detail
