#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

namespace plait::detail {

struct SizeClass {
  std::size_t index;
  std::size_t capacity;
};

/// Four classes to each doubling, so at most a fifth of a block is unused.
[[nodiscard]] inline SizeClass size_class(std::size_t size) noexcept {
  const std::size_t last = std::max<std::size_t>(size, 256) - 1;
  const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 3;
  const std::size_t quarters = last >> shift;
  return {4 * shift + quarters - 4, (quarters + 1) << shift};
}

}  // namespace plait::detail
