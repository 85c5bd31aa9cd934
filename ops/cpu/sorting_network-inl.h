// Sorts several short lines at once, one to a lane, with a bitonic network. Its comparisons do not
// depend on the keys. It is compiled for each Highway target.

#if defined(PLAIT_SORTING_NETWORK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_SORTING_NETWORK_INL_H
#undef PLAIT_SORTING_NETWORK_INL_H
#else
#define PLAIT_SORTING_NETWORK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "cpu/transpose.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A *row* has one unsigned key of each line. Every comparison puts the lesser key in the earlier
/// row, so all the rows past the end can be one row of the greatest key.
template <class Key>
class SortingNetwork {
 public:
  static constexpr std::int64_t most_lines = 64 / sizeof(Key), longest = 512;

  /// Sorts `count` packed lines in place.
  static void sort(Key* keys, std::int64_t length, std::int64_t count) {
    alignas(64) Key rows[(longest + 1) * most_lines];
    const std::int64_t first_filled = count == most_lines ? length : 0;
    std::fill(rows + first_filled * most_lines, rows + (length + 1) * most_lines,
              std::numeric_limits<Key>::max());
    transpose(rows, keys, {length, count, most_lines, length});
    for (std::int64_t lane = 0; lane < count; lane += hn::MaxLanes(d)) {
      run_pass<Pass::sort>(rows + lane, length, ways);
      for (std::int64_t sorted = ways; sorted < length; sorted *= 2) {
        run_pass<Pass::fold>(rows + lane, length, 2 * sorted);
        // To repeat a stage changes nothing, so the last pass may overlap the one before.
        for (std::int64_t span = 2 * sorted / ways; span > 1; span /= ways)
          run_pass<Pass::split>(rows + lane, length, std::max(span, ways));
      }
    }
    transpose(keys, rows, {count, length, length, most_lines});
  }

 private:
  static constexpr hn::CappedTag<Key, most_lines> d = {};
  using Vector = hn::Vec<hn::CappedTag<Key, most_lines>>;
  // The rows that a pass holds in registers, which gives it three stages.
  static constexpr std::int64_t ways = 8;

  // What a pass does to each span of rows. `fold` begins the merge of two sorted halves, and
  // `split` goes on with it.
  enum class Pass : std::uint8_t { sort, fold, split };

  static void transpose(Key* to, const Key* from, const Transposer::Matrix& matrix) {
    Transposer::run(reinterpret_cast<std::byte*>(to), reinterpret_cast<const std::byte*>(from),
                    matrix, sizeof(Key));
  }

  // Orders each two vectors whose indices differ in the bits of `mask`.
  template <int mask>
  static HWY_INLINE void run_stage(Vector (&vectors)[ways]) {
#pragma GCC unroll 8
    for (int i = 0; i < ways; ++i) {
      if ((i ^ mask) < i) continue;
      const Vector lesser = hn::Min(vectors[i], vectors[i ^ mask]);
      vectors[i ^ mask] = hn::Max(vectors[i], vectors[i ^ mask]);
      vectors[i] = lesser;
    }
  }

  template <Pass pass>
  static void run_pass(Key* rows, std::int64_t length, std::int64_t span) {
    const std::int64_t gap = span / ways;
    for (std::int64_t first = 0; first < length; first += span) {
      for (std::int64_t offset = 0; offset < gap; ++offset) {
        Key* places[ways];
        Vector vectors[ways];
#pragma GCC unroll 8
        for (int i = 0; i < ways; ++i) {
          const bool mirrored = pass == Pass::fold && i >= ways / 2;
          const std::int64_t row = first + i * gap + (mirrored ? gap - 1 - offset : offset);
          places[i] = rows + std::min(row, length) * most_lines;
          vectors[i] = hn::Load(d, places[i]);
        }
        if constexpr (pass == Pass::sort) {
          run_stage<1>(vectors);
          run_stage<3>(vectors);
          run_stage<1>(vectors);
        }
        run_stage<pass == Pass::split ? 4 : 7>(vectors);
        run_stage<2>(vectors);
        run_stage<1>(vectors);
#pragma GCC unroll 8
        for (int i = 0; i < ways; ++i) hn::Store(vectors[i], d, places[i]);
      }
    }
  }
};

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
