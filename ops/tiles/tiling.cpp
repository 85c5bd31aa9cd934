#include "tiles/tiling.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <tuple>
#include <utility>

#include "plait/ops/tiles.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// An access's extent is its last tile, and above that the edges of its box.
constexpr unsigned tile_bits = 20, edge_bits = 28;
static_assert(max_tiles <= std::int64_t{1} << tile_bits);

// Towards zero. Most strides are an axis's own or a later one's, which needs no division.
std::pair<std::int64_t, std::int64_t> divide(std::int64_t a, std::int64_t b) {
  if (std::abs(a) < b) return {0, a};
  if (a == b) return {1, 0};
  return b == 1 ? std::pair<std::int64_t, std::int64_t>(a, 0) : std::pair(a / b, a % b);
}

/// Writes a region's offset and strides in the digits of the axes, from the highest.
class Digits {
 public:
  explicit Digits(const Region& region) noexcept : shape_(region.shape), offset_(region.offset) {
    std::ranges::copy(region.strides, strides_.begin());
  }

  /// The least and greatest place of an element on the next axis. Once a lower digit could carry,
  /// the axes that are left count in full.
  std::pair<std::int64_t, std::int64_t> next(std::int64_t stride, std::int64_t extent) noexcept {
    if (carried_) return {0, extent - 1};
    std::int64_t low = 0;
    std::tie(low, offset_) = divide(offset_, stride);
    std::int64_t high = low;
    std::int64_t rest_low = offset_;
    std::int64_t rest_high = offset_;
    for (std::size_t k = 0; k < shape_.size(); ++k) {
      const std::int64_t steps = shape_[k] - 1;
      if (steps == 0 || strides_[k] == 0) continue;
      const auto [digit, rest] = divide(strides_[k], stride);
      (strides_[k] < 0 ? low : high) += digit * steps;
      (strides_[k] < 0 ? rest_low : rest_high) += rest * steps;
      strides_[k] = rest;
    }
    carried_ = rest_low < 0 || rest_high >= stride;
    if (!carried_) return {low, high};
    return {low + floor_div(rest_low, stride), high + floor_div(rest_high, stride)};
  }

 private:
  Extents shape_;
  std::array<std::int64_t, max_rank> strides_;
  std::int64_t offset_;
  bool carried_ = false;
};

}  // namespace

Tiling::Tiling(const Array& array, const Shape& tile_shape, std::size_t count)
    : Partition(count), item_size_(item_size(array.dtype())) {
  for (int i = 0; i < array.rank(); ++i) {
    const std::int64_t extent = array.shape()[i];
    const std::int64_t tile = std::min(tile_shape[i], extent);
    if (extent == 1) continue;
    axes_.push_back({std::abs(array.strides()[i]), extent, tile, ceil_div(extent, tile),
                     array.strides()[i] < 0 && extent % tile != 0});
  }
  std::ranges::sort(axes_, std::greater(), &Axis::stride);
}

bool Tiling::same_as(const Partition& other) const noexcept {
  const auto& tiling = static_cast<const Tiling&>(other);
  return axes_ == tiling.axes_ && item_size_ == tiling.item_size_;
}

Tiling::Box Tiling::box_around(const Region& region) const noexcept {
  Digits digits(region);
  std::int64_t volume = 1;
  Box box;
  for (const Axis& axis : axes_) {
    const auto [low, high] = digits.next(axis.stride, axis.extent);
    volume *= high - low + 1;
    const auto [from, to] = std::minmax({axis.index_at(low), axis.index_at(high)});
    const auto [first, start] = divide(from, axis.tile);
    const auto [last, end] = divide(to, axis.tile);
    box.first = box.first * axis.tiles + first;
    box.last = box.last * axis.tiles + last;
    const unsigned short_of =
        (start != 0 ? 1U : 0U) | (to + 1 != axis.extent && end + 1 != axis.tile ? 2U : 0U);
    if (axis.tiles == 1 ? short_of != 0 : box.edges >= 1U << (edge_bits - 2)) box.edges.reset();
    if (box.edges && axis.tiles != 1) box.edges = *box.edges << 2U | short_of;
  }
  // A region that can be written repeats no element, so it fills the box if it is as large.
  std::int64_t size = 1;
  for (const std::int64_t extent : region.shape) size *= extent;
  if (size != volume) box.edges.reset();
  return box;
}

Access Tiling::access_to(const Region& region, Mode mode, const Var& whole,
                         bool rounded_out) const {
  // It must still keep the buffer alive, but is to heal nothing and pass no failure on.
  if (std::ranges::count(region.shape, 0) != 0)
    return if_run(Access(whole, mode == Mode::read ? mode : Mode::write));
  if (region.item_size != item_size_)
    return {whole, mode == Mode::overwrite && !rounded_out ? Mode::write : mode};
  Box box = box_around(region);
  if (rounded_out) box.edges = 0;
  if (mode == Mode::overwrite && !box.edges) mode = Mode::write;
  const std::uint64_t edges = mode == Mode::overwrite ? box.edges.value_or(0) : 0;
  if (box.first == 0 && box.last + 1 == size() && edges == 0) return {whole, mode};
  return access(box.first, edges << tile_bits | box.last, mode);
}

void Tiling::for_each(std::size_t first, std::uint64_t extent,
                      FunctionRef<void(std::size_t, bool)> visit) const {
  const Box box = {first, extent % (1U << tile_bits),
                   static_cast<std::uint32_t>(extent >> tile_bits)};
  if (box.first == box.last) return visit(first, box.edges == 0U);
  for_each_in(box, axes_.size(), 0, 1, true, visit);
}

// The box is on the first `axes`. Tiles on the last of those are `spacing` apart.
void Tiling::for_each_in(Box box, std::size_t axes, std::size_t start, std::size_t spacing,
                         bool covered, FunctionRef<void(std::size_t, bool)> visit) const {
  if (axes == 0) return visit(start, covered);
  const auto tiles = static_cast<std::size_t>(axes_[axes - 1].tiles);
  const std::uint32_t edges = box.edges.value_or(0);
  const std::uint32_t short_of = tiles == 1 ? 0 : edges & 3U;
  const Box outer = {box.first / tiles, box.last / tiles, tiles == 1 ? edges : edges >> 2U};
  const std::size_t low = box.first % tiles;
  const std::size_t high = box.last % tiles;
  for (std::size_t i = low; i <= high; ++i) {
    const bool partly = (i == low && (short_of & 1U) != 0) || (i == high && (short_of & 2U) != 0);
    for_each_in(outer, axes - 1, start + i * spacing, spacing * tiles, covered && !partly, visit);
  }
}

void Tiling::for_each_overlap(const Partition& older, std::size_t part,
                              FunctionRef<void(std::size_t)> visit) const noexcept {
  if (static_cast<const Tiling&>(older).item_size_ != item_size_) {
    for (std::size_t tile = 0; tile < size(); ++tile) visit(tile);
    return;
  }
  const std::vector<Axis>& axes = static_cast<const Tiling&>(older).axes_;
  std::array<std::int64_t, max_rank> shape = {};
  std::array<std::int64_t, max_rank> strides = {};
  std::int64_t offset = 0;
  for (std::size_t i = axes.size(); i-- > 0; part /= axes[i].tiles) {
    const std::int64_t from = static_cast<std::int64_t>(part) % axes[i].tiles * axes[i].tile;
    shape[i] = std::min(axes[i].tile, axes[i].extent - from);
    strides[i] = axes[i].flipped ? -axes[i].stride : axes[i].stride;
    offset += axes[i].index_at(from) * axes[i].stride;
  }
  const Box box =
      box_around({offset, {shape.data(), axes.size()}, {strides.data(), axes.size()}, item_size_});
  for_each(box.first, box.last, [&](std::size_t tile, bool /*covered*/) { visit(tile); });
}

}  // namespace plait::detail
