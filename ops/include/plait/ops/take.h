#pragma once

#include <optional>
#include <source_location>

#include "plait/ops/array.h"

namespace plait {

/// Copies the elements at `indices` along `axis`, or of the flattened array if there is no axis.
/// The shape of `indices` replaces that axis. Negative indices count from the end; one out of range
/// fails the result with `IndexError`. Throws `TypeError` unless int64 holds the indices' dtype.
[[nodiscard]] Array take(const Array& x, const Array& indices, std::optional<int> axis = {},
                         std::source_location site = std::source_location::current());

}  // namespace plait
