#pragma once

// Each pushes one operation on the CUDA device of its first array. The callers have checked shapes
// and dtypes, as they do for the CPU's kernels.

#include <cstdint>
#include <source_location>
#include <span>

#include "plait/ops/detail/walk.h"
#include "plait/ops/detection.h"
#include "plait/ops/elementwise.h"
#include "portable/functors.h"
#include "portable/indexed_axis.h"
#include "portable/uniform.h"

namespace plait::detail::cuda {

/// Broadcasts and converts.
void copy(const char* name, const Array& target, const Array& source);
/// `element` has the target's dtype.
void fill(const char* name, const Array& target, std::span<const std::byte> element);

/// `store_number(k, element)` writes input `k`, which is no array, and returns its dtype.
[[gnu::noinline]] void map(const ElementwiseInfo& op, DType working,
                           std::span<const ArrayOrScalar> inputs, const Array& out,
                           FunctionRef<DType(std::size_t, std::byte*)> store_number);

/// Bit `i` of `axes` says whether axis `i` is reduced. The fold is not `prod`.
void reduce(const char* name, const Array& result, const Array& x, std::uint64_t axes, Fold fold,
            DType working);

/// From packed int64 `indices`. It is skipped if `after` has failed.
void find_offsets(const Array& offsets, const Array& indices, const Array& after,
                  const IndexedAxis& axis, std::source_location site);
/// The walk's operands are the three arrays. `start` bytes are added to each offset.
void gather(const char* name, const Array& result, const Array& x, const Array& offsets,
            const Walk& walk, std::int64_t start, std::source_location site);

void uniform(const Array& result, std::uint64_t seed, std::uint64_t first_block,
             const UniformRange& range);

// For packed arrays of float32 or float64.
void box_iou(const Array& result, const Array& a, const Array& b, std::int64_t height,
             std::int64_t width, BoxFormat format);
void match(const Matching& result, const Array& scores, std::int64_t matrices,
           const MatchingOptions& options);

}  // namespace plait::detail::cuda
