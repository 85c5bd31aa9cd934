#pragma once

#include <cstdint>

namespace plait::detail {

/// A runtime goes through these in order.
enum class Stage : std::uint8_t {
  open,
  closing,     ///< Pushes from outside are refused.
  abandoning,  ///< What awaited an open completion or a lease now fails.
  ended,
};

}  // namespace plait::detail
