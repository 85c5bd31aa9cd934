#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/gemm.h"
#include "portable/dtypes.h"

namespace plait::detail {

/// The part of a product's result that one BLAS call computes.
struct GemmTile {
  /// Multiplications for each parallel piece.
  static constexpr std::int64_t grain = 1 << 19;

  /// The tile for `matrices` products like `whole`, on a machine with that many cores. BLAS repacks
  /// both inputs for every tile, so large tiles are cheaper; small ones share better.
  GemmTile(const GemmParams& whole, std::int64_t matrices, std::int64_t cores)
      : height(whole.m), width(whole.n) {
    for (;;) {
      std::int64_t& longer = height >= width ? height : width;
      const std::int64_t count = matrices * ceil_div(whole.m, height) * ceil_div(whole.n, width);
      const bool few = (count < 4 && longer >= 128) || (count < cores && longer >= 256);
      // The first cut, which brings in a second core, pays soonest.
      const bool alone = count == 1 && cores > 1 && longer >= 96 &&
                         work(whole) * item_size(whole.dtype) > 16 * grain;
      if (longer <= 512 && !alone && !(few && work(whole) > 8 * grain)) return;
      longer = ceil_div(longer, 32) * 16;
    }
  }

  /// In multiplications. One with a vector counts for several, since it loads a new element.
  [[nodiscard]] std::int64_t work(const GemmParams& whole) const {
    return height * width * whole.k * (whole.m == 1 || whole.n == 1 ? 16 : 1);
  }

  std::int64_t height;
  std::int64_t width;
};

}  // namespace plait::detail
