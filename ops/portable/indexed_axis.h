#pragma once

#include <cstdint>

#include "plait/ops/detail/message.h"
#include "plait/ops/error.h"
#include "portable/portable.h"

namespace plait::detail {

/// An axis that indices choose from.
struct IndexedAxis {
  [[nodiscard]] PLAIT_PORTABLE bool has(std::int64_t index) const {
    return index >= -length && index < length;
  }
  /// For an index that it has.
  [[nodiscard]] PLAIT_PORTABLE std::int64_t offset_of(std::int64_t index) const {
    return (index < 0 ? index + length : index) * step;
  }

  /// Throws `IndexError` if it is out of range.
  [[nodiscard]] std::int64_t checked_offset_of(std::int64_t index) const {
    if (!has(index)) {
      fail<IndexError>(caller, "index ", index, " is out of range for axis ", axis, " of length ",
                       length);
    }
    return offset_of(index);
  }

  const char* caller;
  std::int64_t axis;
  std::int64_t length;
  std::int64_t step;
};

}  // namespace plait::detail
