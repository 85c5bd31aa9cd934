#pragma once

// Both copy into a new array of the promoted dtype, and throw `ValueError` if there is no array or
// the shapes do not fit.

#include <optional>
#include <vector>

#include "plait/ops/array.h"

namespace plait {

/// Joins arrays along an axis that they have.
[[nodiscard]] Array concat(const std::vector<Array>& arrays, int axis = 0);
/// Joins arrays, flattened.
[[nodiscard]] Array concat(const std::vector<Array>& arrays, std::nullopt_t axis);

/// Joins arrays of one shape along a new axis.
[[nodiscard]] Array stack(const std::vector<Array>& arrays, int axis = 0);

}  // namespace plait
