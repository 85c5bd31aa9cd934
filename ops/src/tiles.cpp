#include "plait/ops/tiles.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "plait/ops/detail/message.h"
#include "plait/storage/detail/memory.h"
#include "portable/dtypes.h"
#include "tiles/tiling.h"

namespace plait {
namespace {

using detail::fail;

// Whether it has each element of its buffer once, with its axes in any order and direction.
bool fills_its_buffer(const Array& array) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (int i = 0; i < array.rank(); ++i) {
    if (array.shape()[i] != 1) axes.emplace_back(std::abs(array.strides()[i]), array.shape()[i]);
  }
  std::ranges::sort(axes);
  std::int64_t size = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride != size) return false;
    size *= extent;
  }
  return detail::byte_size(array) == array.buffer().size();
}

}  // namespace

struct Tiles::State {
  Array array;
  Shape tile_shape;
  Shape grid;
};

const Tiles::State& Tiles::state() const {
  if (!state_) fail<Error>("tiles", "the handle is empty: default-made or moved from");
  return *state_;
}

const Shape& Tiles::grid() const { return state().grid; }

Array Tiles::operator()(const Shape& indices) const {
  const auto& [array, tile_shape, grid] = state();
  Shape shape = tile_shape;
  std::int64_t offset = array.offset();
  if (indices.size() != grid.size())
    fail<IndexError>("tiles", "a grid of shape ", grid, " needs ", grid.size(), " indices, not ",
                     indices.size());
  for (std::size_t i = 0; i < grid.size(); ++i) {
    if (indices[i] < -grid[i] || indices[i] >= grid[i])
      fail<IndexError>("tiles", "there is no tile ", indices, " in a grid of shape ", grid);
    const std::int64_t start = (indices[i] + (indices[i] < 0 ? grid[i] : 0)) * shape[i];
    shape[i] = std::min(shape[i], array.shape()[i] - start);
    offset += start * array.strides()[i];
  }
  return detail::ArrayMaker::view(array, shape, array.strides(), offset);
}

Tiles tiles(const Array& array, const Shape& tile_shape) {
  (void)detail::host_engine_of(array, "tiles");
  if (tile_shape.size() != array.shape().size() ||
      std::ranges::any_of(tile_shape, [](std::int64_t extent) { return extent < 1; })) {
    fail<ValueError>("tiles", "the tile shape ", tile_shape,
                     " must have a positive extent for each axis of shape ", array.shape());
  }
  auto state = std::make_shared<Tiles::State>();
  state->array = array;
  state->tile_shape = tile_shape;
  std::int64_t count = 1;
  for (int i = 0; i < array.rank(); ++i) {
    state->grid.push_back(detail::ceil_div(array.shape()[i], tile_shape[i]));
    count *= state->grid.back();
  }
  if (count > detail::max_tiles) {
    fail<ValueError>("tiles", "tiles of shape ", tile_shape, " make a grid of shape ", state->grid,
                     ", but the most is ", detail::max_tiles, " tiles; choose larger ones");
  }
  Tiles handle;
  if (count != 0) {
    if (!fills_its_buffer(array)) {
      fail<ValueError>(
          "tiles", "the array of shape ", array.shape(),
          " is a slice or a broadcast; tile the array that it is a view of, or a copy");
    }
    const detail::Partition* const partition = detail::hold_partition(
        array,
        std::make_unique<detail::Tiling>(array, tile_shape, static_cast<std::size_t>(count)));
    if (partition == nullptr)
      fail<Error>("tiles",
                  "the array is already tiled in another way; close or drop that handle first");
    // The deleter keeps the array alive, and with it the partition.
    handle.hold_ = std::shared_ptr<const detail::Partition>(
        partition, [array](const detail::Partition* held) { detail::release_partition(*held); });
  }
  handle.state_ = std::move(state);
  return handle;
}

}  // namespace plait
