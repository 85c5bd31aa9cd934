#include "cpu/transpose.h"

#include <algorithm>
#include <cstring>

#include "portable/dtypes.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/transpose.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Transposes a square of one vector a side. Each round deals the even elements to the first half
// and the odd ones to the second, which rotates the bits of every element's index by one.
template <class D, class T>
void transpose_square(D d, T* to, const T* from, const Transposer::Matrix& matrix) {
  constexpr std::int64_t side = hn::MaxLanes(D());
  hn::Vec<D> rows[side];
  for (std::int64_t i = 0; i < side; ++i) rows[i] = hn::LoadU(d, from + i * matrix.source_stride);
  if constexpr (side > 1) {
    for (std::int64_t round = 1; round < side; round *= 2) {
      hn::Vec<D> dealt[side];
      for (std::int64_t i = 0; i < side / 2; ++i) {
        dealt[i] = ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        dealt[i + side / 2] = ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
      for (std::int64_t i = 0; i < side; ++i) rows[i] = dealt[i];
    }
  }
  for (std::int64_t i = 0; i < side; ++i) hn::StoreU(rows[i], d, to + i * matrix.target_stride);
}

// The last square along each side overlaps the one before.
template <class T, std::size_t most_lanes = 16>
void transpose(T* to, const T* from, const Transposer::Matrix matrix) {
  constexpr hn::CappedTag<T, most_lanes> d;
  constexpr std::int64_t side = hn::MaxLanes(d);
  if constexpr (side > 1) {
    if (std::min(matrix.rows, matrix.cols) < side)
      return transpose<T, side * sizeof(T) <= 16 ? 1 : 16 / sizeof(T)>(to, from, matrix);
  }
  for (std::int64_t i = 0; i < matrix.rows; i += side) {
    const std::int64_t row = std::min(i, matrix.rows - side);
    for (std::int64_t j = 0; j < matrix.cols; j += side) {
      const std::int64_t col = std::min(j, matrix.cols - side);
      transpose_square(d, to + row * matrix.target_stride + col,
                       from + col * matrix.source_stride + row, matrix);
    }
  }
}

}  // namespace

void transpose_tile(std::byte* to, const std::byte* from, const Transposer::Matrix& matrix,
                    std::int64_t size) {
  if (size == 4) {
    transpose(reinterpret_cast<std::uint32_t*>(to), reinterpret_cast<const std::uint32_t*>(from),
              matrix);
  } else {
    transpose(reinterpret_cast<std::uint64_t*>(to), reinterpret_cast<const std::uint64_t*>(from),
              matrix);
  }
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {
namespace {

constexpr std::int64_t tile = 256;

// An axis of some length along which the elements are packed, or -1.
int packed_axis(const Array& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides()[axis] == 1 && x.shape()[axis] >= 16) return axis;
  }
  return -1;
}

}  // namespace

HWY_EXPORT(transpose_tile);

std::optional<Transposer> Transposer::plan(const Array& target, const Array& source) {
  const std::int64_t size = item_size(target.dtype());
  if (target.rank() < 2 || target.size() == 0 || target.dtype() != source.dtype() ||
      target.dtype() == DType::complex64 ||  // It is only 4-byte aligned.
      (size != 4 && size != 8) || target.shape() != source.shape()) {
    return std::nullopt;
  }
  const int across = packed_axis(target);
  const int down = packed_axis(source);
  if (across < 0 || down < 0 || across == down) return std::nullopt;
  Shape others = target.shape();
  others[across] = others[down] = 1;
  return Transposer(Walk(others, {target, source}),
                    {.rows = target.shape()[down],
                     .cols = target.shape()[across],
                     .target_stride = target.strides()[down],
                     .source_stride = source.strides()[across]},
                    size);
}

void Transposer::run(std::byte* target, const std::byte* source, const Matrix& matrix,
                     std::int64_t size) {
  HWY_DYNAMIC_DISPATCH(transpose_tile)(target, source, matrix, size);
}

void Transposer::operator()(Context& context, std::byte* const* data) const {
  const std::int64_t tiles_across = ceil_div(matrix_.cols, tile);
  const std::int64_t tiles = ceil_div(matrix_.rows, tile) * tiles_across;
  const auto copy_tile = [&](std::int64_t i) {
    const std::int64_t row = i % tiles / tiles_across * tile;
    const std::int64_t col = i % tiles_across * tile;
    Matrix part = matrix_;
    part.rows = std::min(tile, part.rows - row);
    part.cols = std::min(tile, part.cols - col);
    const auto at = matrices_.at(data, i / tiles);
    run(at[0] + (row * part.target_stride + col) * size_,
        at[1] + (col * part.source_stride + row) * size_, part, size_);
  };
  const std::int64_t area = std::min(tile, matrix_.rows) * std::min(tile, matrix_.cols);
  context.parallel_for(matrices_.size() * tiles, ceil_div(Walk::default_grain, area),
                       [&](std::int64_t i, std::int64_t end) {
                         for (; i < end; ++i) copy_tile(i);
                       });
}

}  // namespace plait::detail
#endif
