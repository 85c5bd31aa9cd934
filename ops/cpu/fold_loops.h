#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/ops/dtype.h"
#include "portable/functors.h"

namespace plait::detail {

/// The 1-D loops of a reduction, on packed elements. They give the same bits on every target.
struct FoldLoops {
  /// Folds `count` elements into one, pairwise.
  void (*line)(std::byte* result, const std::byte* x, std::int64_t count);
  /// Folds each of `count` lines, `step` bytes apart, of at most a `leaf` of elements.
  void (*lines)(std::byte* results, const std::byte* x, std::int64_t length, std::int64_t count,
                std::int64_t step);
  /// Folds `count` rows, `step` bytes apart, into the row `results`, or replaces it if `first`.
  /// Reals are multiplied in turn.
  void (*rows)(std::byte* results, const std::byte* x, std::int64_t width, std::int64_t count,
               std::int64_t step, bool first);
  std::int64_t leaf;

  // For min and max.

  /// The first index of what `line` gives, among at least one element.
  std::int64_t (*find)(const std::byte* x, std::int64_t count) = nullptr;
  /// Where row `index` is strictly better than the row `best`, copies it there and notes its index.
  void (*improve)(std::byte* best, std::int64_t* indices, const std::byte* row, std::int64_t width,
                  std::int64_t index) = nullptr;
};

/// For a `loop_dtype`, which for sum and prod is float32 or 64 bits wide. A bool is folded as its
/// byte.
[[nodiscard]] FoldLoops fold_loops(Fold fold, DType dtype);

}  // namespace plait::detail
