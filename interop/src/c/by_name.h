#pragma once

// Operators by name, for the C interface.

#include <span>
#include <string_view>
#include <vector>

#include "plait/c_api.h"
#include "plait/ops/array.h"

namespace plait::detail {

struct Invocation {
  std::string_view name;
  std::vector<Array> inputs;
  std::span<const plait_attribute> attributes;
  std::size_t output_count;
  Engine* engine;  ///< Null means the default one.
};

/// Throws `ValueError`, having pushed nothing, if the operator is unknown or its arguments are not
/// those that it takes.
[[nodiscard]] std::vector<Array> invoke(const Invocation& call);

/// Throws `TypeError`, starting with `caller`, unless `code` is a `plait_dtype`.
[[nodiscard]] DType checked_dtype(int code, std::string_view caller);

}  // namespace plait::detail
