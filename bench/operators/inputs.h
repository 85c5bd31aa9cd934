#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace bench {

/// Scrambled values in [0, 1). `values` in peers.py gives the same.
inline std::vector<float> values(std::size_t count, std::uint64_t seed) {
  std::vector<float> result(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t bits = (i + (seed << 32)) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
    result[i] = static_cast<float>(bits >> 40) * 0x1p-24F;
  }
  return result;
}

}  // namespace bench
