#include "data.h"

#include <array>
#include <bit>
#include <cstring>

#include "harness.h"

namespace bench {

void fill_with_noise(std::span<std::uint32_t> words) {
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = noise(i);
}

std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
  const auto mix = [](std::uint64_t hash, std::uint64_t word) {
    return std::rotl((hash + word) * 0x9e3779b97f4a7c15, 29);
  };
  std::array<std::uint64_t, 4> lanes{};  // Several, to keep up with the memory.
  check(bytes.size() % sizeof lanes == 0, "a result's size is not a multiple of 32 bytes");
  for (const std::byte* next = bytes.data(); next != bytes.data() + bytes.size();) {
    for (std::uint64_t& lane : lanes) {
      std::uint64_t word = 0;
      std::memcpy(&word, next, sizeof word);
      lane = mix(lane, word);
      next += sizeof word;
    }
  }
  return mix(mix(mix(mix(0, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
}

}  // namespace bench
