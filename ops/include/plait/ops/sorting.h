#pragma once

// NaN counts as the greatest value. A complex dtype throws `TypeError`.

#include <cstdint>

#include "plait/ops/array.h"

namespace plait {

struct SortOptions {
  int axis = -1;
  bool descending = false;
};

[[nodiscard]] Array sort(const Array& x, const SortOptions& options = {});

/// The int64 indices that sort `x`. Equal elements keep their order, also when descending.
[[nodiscard]] Array argsort(const Array& x, const SortOptions& options = {});

struct TopKOptions {
  int axis = -1;
  /// Whether to choose the greatest elements, or else the least.
  bool largest = true;
};

struct TopK {
  Array values;
  Array indices;  ///< int64
};

/// The first `k` elements of a stable sort, best first. Throws `ValueError` unless `k` is from 0 to
/// the length of the axis.
[[nodiscard]] TopK topk(const Array& x, std::int64_t k, const TopKOptions& options = {});

}  // namespace plait
