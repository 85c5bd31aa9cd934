#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "plait/engine/detail/partition.h"
#include "plait/ops/detail/layout.h"

namespace plait::detail {

inline constexpr std::int64_t max_tiles = 1 << 20;

/// Some of a buffer's elements, as an array describes them.
struct Region {
  std::int64_t offset;
  Extents shape;
  Extents strides;
  std::int64_t item_size;
};

/// The geometry of a buffer's tiles, which are numbered in the order of memory.
class Tiling final : public Partition {
 public:
  /// `array` has each element of its buffer once, and makes `count` tiles of this shape.
  Tiling(const Array& array, const Shape& tile_shape, std::size_t count);

  /// The tiling of the access's buffer, as `partition_of` says, or null.
  [[nodiscard]] static const Tiling* of(const Access& access,
                                        const Context* context = nullptr) noexcept {
    return static_cast<const Tiling*>(partition_of(access, context));
  }

  /// An access to the tiles of a box around the region. `whole` serves if that is all of them, or
  /// if the region's elements have another size. An overwrite covers the tiles that the region
  /// does, or else all of them if it is `rounded_out`.
  [[nodiscard]] Access access_to(const Region& region, Mode mode, const Var& whole,
                                 bool rounded_out = false) const;

  [[nodiscard]] bool same_as(const Partition& other) const noexcept override;
  void for_each(std::size_t first, std::uint64_t extent,
                FunctionRef<void(std::size_t, bool)> visit) const override;
  void for_each_overlap(const Partition& older, std::size_t part,
                        FunctionRef<void(std::size_t)> visit) const noexcept override;

 private:
  /// An axis that is longer than 1. An element's *index* on it counts from the array's start, which
  /// is the far end of memory if it is flipped.
  struct Axis {
    bool operator==(const Axis&) const = default;
    [[nodiscard]] std::int64_t index_at(std::int64_t place) const noexcept {
      return flipped ? extent - 1 - place : place;
    }

    std::int64_t stride;  ///< Positive.
    std::int64_t extent;
    std::int64_t tile;
    std::int64_t tiles;
    bool flipped;
  };
  /// The tiles between two corners.
  struct Box {
    std::size_t first = 0, last = 0;
    /// Two bits for each axis that has several tiles: whether the region falls short of the first
    /// and of the last. Unset if it may cover no tile.
    std::optional<std::uint32_t> edges = 0;
  };

  [[nodiscard]] Box box_around(const Region& region) const noexcept;
  void for_each_in(Box box, std::size_t axes, std::size_t start, std::size_t spacing, bool covered,
                   FunctionRef<void(std::size_t, bool)> visit) const;

  std::vector<Axis> axes_;  ///< By falling stride.
  std::int64_t item_size_;
};

}  // namespace plait::detail
