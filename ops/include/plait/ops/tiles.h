#pragma once

#include <cstdint>
#include <memory>

#include "plait/ops/array.h"

namespace plait {

/// A shared handle to an array's tiling. While a copy of it lives, a view of that array's buffer
/// depends on just the tiles that it touches. Any thread may use and drop it.
class Tiles {
 public:
  /// An empty handle.
  Tiles() noexcept = default;

  /// The number of tiles on each axis. Throws `Error` for an empty handle.
  [[nodiscard]] const Shape& grid() const;

  /// A tile, as an ordinary view. Negative indices count from the end. Throws `IndexError` unless
  /// there is one for each axis, within the grid.
  [[nodiscard]] Array operator()(const Shape& indices) const;
  [[nodiscard]] Array operator()(detail::Integer auto... indices) const {
    return (*this)(Shape{static_cast<std::int64_t>(indices)...});
  }

  /// Lets go of the tiling, as dropping the handle would, but still gives views. Other threads may
  /// ask for those meanwhile.
  void close() noexcept { hold_ = nullptr; }

 private:
  friend Tiles tiles(const Array& array, const Shape& tile_shape);
  struct State;
  [[nodiscard]] const State& state() const;

  std::shared_ptr<const State> state_;
  std::shared_ptr<const void> hold_;
};

/// Divides an array into tiles, in push order. Those at the far edges may be smaller. It copies
/// nothing and never waits.
///
/// Throws `ValueError` unless there is a positive extent for each axis and the array has all the
/// elements of its buffer, or if there would be more than 2^20 tiles. Throws `Error` if it is not
/// on the CPU, or another handle has it tiled differently.
[[nodiscard]] Tiles tiles(const Array& array, const Shape& tile_shape);

}  // namespace plait
