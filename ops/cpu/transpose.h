#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "plait/ops/detail/walk.h"

namespace plait::detail {

/// The kernel of a copy whose source and target are packed along different axes. A plain walk would
/// use one element of each cache line that it reads; this goes tile by tile.
class Transposer {
 public:
  /// Unset unless the two have such layouts, one shape and one dtype of 4 or 8 bytes.
  [[nodiscard]] static std::optional<Transposer> plan(const Array& target, const Array& source);

  void operator()(Context& context, std::byte* const* data) const;

  /// Rows of the target, and so columns of the source. Strides are in elements.
  struct Matrix {
    std::int64_t rows, cols, target_stride, source_stride;
  };

  /// Transposes one matrix of elements of this `size`, on this thread. The two must not overlap.
  static void run(std::byte* target, const std::byte* source, const Matrix& matrix,
                  std::int64_t size);

 private:
  Transposer(Walk matrices, Matrix matrix, std::int64_t size)
      : matrices_(std::move(matrices)), matrix_(matrix), size_(size) {}

  Walk matrices_;
  Matrix matrix_;
  std::int64_t size_;
};

}  // namespace plait::detail
