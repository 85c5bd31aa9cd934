#pragma once

// The kernels' parameters. A kernel has `count` steps, which threads take in any order.

#include <array>
#include <cstddef>
#include <cstdint>

#include "plait/ops/detection.h"
#include "plait/ops/shape.h"
#include "portable/functors.h"
#include "portable/indexed_axis.h"
#include "portable/uniform.h"

namespace plait::detail::cuda {

// No struct has padding: in stray bytes, the tests' stand-in driver might see an address.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

/// A flag or an enumerator that fills eight bytes.
template <class T>
class Word {
 public:
  Word() = default;
  PLAIT_PORTABLE Word(T value) : bits_(static_cast<std::int64_t>(value)) {}
  PLAIT_PORTABLE operator T() const { return static_cast<T>(bits_); }

 private:
  std::int64_t bits_;
};

/// A `Walk`, flat: for each axis from the innermost, its extent and each operand's step in bytes.
template <std::size_t operands>
struct Grid {
  [[nodiscard]] PLAIT_PORTABLE std::array<std::int64_t, operands> at(std::int64_t position) const {
    std::array<std::int64_t, operands> offsets = {};
#ifdef __CUDA_ARCH__
#pragma unroll 1  // Each copy of the division is long, and every kernel has this loop.
#endif
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const std::int64_t outer = axis + 1 == rank ? 0 : position / extents[axis];
      const std::int64_t index = position - outer * extents[axis];
      for (std::size_t k = 0; k < operands; ++k) offsets[k] += index * steps[axis][k];
      position = outer;
    }
    return offsets;
  }

  std::int64_t rank;
  std::int64_t extents[max_rank];
  std::int64_t steps[max_rank][operands];
};

struct Target {
  std::byte* data;
  Word<DType> dtype;
};

/// An array or, if `data` is null, a number.
struct Source {
  [[nodiscard]] PLAIT_PORTABLE const std::byte* at(std::int64_t offset) const {
    return data != nullptr ? data + offset : number;
  }

  const std::byte* data;
  Word<DType> dtype;
  std::byte number[16];
};

/// How a kernel reports bad data. It lies in pinned memory, where the host reads it. If several
/// threads raise it, one value stays.
struct ErrorFlag {
  std::int64_t raised;
  std::int64_t value;
};

struct CopyParams {
  std::int64_t count;
  Target target;
  Source source;
  const std::byte* offsets;  ///< If not null, int64 bytes to add to each element's place.
  Grid<3> grid;
};

/// Turns indices into offsets.
struct OffsetsParams {
  std::int64_t count;
  std::int64_t* offsets;
  const std::int64_t* indices;
  IndexedAxis axis;
  ErrorFlag* error;
};

struct MapParams {
  std::int64_t count;
  Word<DType> working;
  Target target;
  Source sources[3];
  ErrorFlag* error;
  Grid<4> grid;
};

/// Folds each of `lines` lines into `parts` values. Part `p` takes every element whose position in
/// the line leaves `p` when divided by `parts`.
struct FoldParams {
  std::int64_t count;
  Word<Fold> fold;
  Word<DType> working;
  /// Whether a line's parts are neighbours among the steps and in the target.
  Word<bool> parts_adjoin;
  std::int64_t lines;
  std::int64_t parts;
  std::int64_t length;
  Target target;
  std::int64_t target_step;
  Source source;
  Grid<1> starts;
  Grid<1> line;
};

struct UniformParams {
  std::int64_t count;
  Target target;
  std::int64_t target_step;
  std::uint64_t seed;
  std::uint64_t first_block;
  UniformRange range;
};

struct IouParams {
  std::int64_t count;
  Target target;
  const std::byte* rows;
  const std::byte* cols;
  std::int64_t height;  ///< Of each batch.
  std::int64_t width;
  Word<BoxFormat> format;
};

/// One step for each matrix.
struct MatchingParams {
  std::int64_t count;
  std::int64_t* rows;
  std::int64_t* cols;
  std::int64_t* scratch;
  const std::byte* scores;
  Word<DType> dtype;
  Word<bool> ascending;
  std::int64_t n;
  std::int64_t m;
  double threshold;
  std::int64_t topk;
};

#pragma GCC diagnostic pop

}  // namespace plait::detail::cuda

// ROW(name, params). The kernels are these, and one that takes a `MapParams` for each elementwise
// operator. Each is called plait_NAME.
#define PLAIT_CUDA_KERNELS(ROW) \
  ROW(copy, CopyParams)         \
  ROW(offsets, OffsetsParams)   \
  ROW(fold, FoldParams)         \
  ROW(uniform, UniformParams)   \
  ROW(iou, IouParams)           \
  ROW(matching, MatchingParams)
