#pragma once

// What the fuzz targets share.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "plait/ops/array.h"
#include "plait/ops/detail/layout.h"

namespace plait::fuzzing {

using Ints = std::vector<std::int64_t>;
using Wide = __int128_t;  ///< References reckon in it, and so need no care for overflow.

inline constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
/// Plait must refuse more. It is below libFuzzer's cap on one allocation.
inline constexpr std::int64_t memory_limit = 16 << 20;
/// References go through no more elements than this.
inline constexpr std::int64_t most_elements = 1024;

inline void require(bool holds, const char* claim,
                    std::source_location site = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: it is not true that %s\n", site.file_name(), site.line(), claim);
  std::abort();
}

/// The fuzzer's bytes, as choices. When they run out, each choice is its lowest.
class Input : public FuzzedDataProvider {
 public:
  using FuzzedDataProvider::FuzzedDataProvider;

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return ConsumeIntegralInRange(low, high);
  }
  bool one_in(std::int64_t count) { return between(1, count) == count; }

  /// Mostly from `low` to `high`, and otherwise near a power of two, of either sign.
  std::int64_t mostly(std::int64_t low, std::int64_t high) {
    if (!one_in(16)) return between(low, high);
    const std::uint64_t power = std::uint64_t{1} << between(0, 63);
    const std::uint64_t near = power + between(-1, 1);
    return static_cast<std::int64_t>(one_in(4) ? -near : near);
  }

  std::optional<bool> tristate() { return one_in(2) ? std::optional(one_in(2)) : std::nullopt; }
};

/// The product of the extents, or of those that are not 0. It stops growing past `most`.
inline Wide product(const Ints& shape, bool with_zeros = true) {
  Wide result = 1;
  for (const std::int64_t extent : shape) {
    if (extent != 0 || with_zeros) result = std::min<Wide>(result * extent, Wide{most} + 1);
  }
  return result;
}

/// Whether an array may have this shape.
inline bool is_possible(const Ints& shape, std::int64_t item_size) {
  return shape.size() <= max_rank && std::ranges::none_of(shape, [](auto n) { return n < 0; }) &&
         product(shape, false) * item_size <= most;
}

/// Calls `visit(indices)` for each element, in row-major order.
void for_each_element(const Ints& shape, const auto& visit) {
  Ints at(shape.size());
  for (Wide left = product(shape); left != 0; --left) {
    visit(at);
    for (std::size_t axis = at.size(); axis-- > 0; at[axis] = 0) {
      if (++at[axis] != shape[axis]) break;
    }
  }
}

inline Ints shape_of(const Array& array) { return {array.shape().begin(), array.shape().end()}; }

/// The distance in elements from the first to the one at these indices.
inline std::int64_t distance(const Ints& at, const std::int64_t* strides) {
  std::int64_t sum = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) sum += at[axis] * strides[axis];
  return sum;
}

/// The bytes of the elements in row-major order.
inline std::string bytes_at(const void* first, const Ints& shape, const std::int64_t* strides,
                            std::int64_t item_size) {
  std::string bytes;
  for_each_element(shape, [&](const Ints& at) {
    bytes.append(static_cast<const char*>(first) + distance(at, strides) * item_size, item_size);
  });
  return bytes;
}

/// It is serial, so that an input always takes the same path.
inline Engine& engine() {
  static Engine serial({.threads = 1, .schedule = Schedule::serial});
  return serial;
}

inline std::string bytes_of(const Array& array) {
  const Lease turn = engine().acquire({reads(array)});
  return bytes_at(detail::first_element(array), shape_of(array), array.strides().data(),
                  item_size(array.dtype()));
}

void fuzz_dlpack(Input& input);
void fuzz_index(Input& input);
void fuzz_npy(Input& input);

}  // namespace plait::fuzzing
