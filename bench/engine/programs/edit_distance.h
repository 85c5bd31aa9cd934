#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// The edit distance of two strings, in square tiles that each need the one above and to the left.
class EditDistance {
 public:
  explicit EditDistance(int tiles_a_side);

  [[nodiscard]] std::size_t variables() const { return borders_.size(); }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    for (int row = 0; row < side_; ++row) {
      for (int column = 0; column < side_; ++column) {
        const int tile = (row * side_) + column;
        const auto body = [this, row, column] { solve(row, column); };
        if (tile == 0) {
          session.push(ids(), ids(tile), body);
        } else if (row == 0 || column == 0) {
          session.push(ids(row == 0 ? tile - 1 : tile - side_), ids(tile), body);
        } else {
          session.push(ids(tile - 1, tile - side_), ids(tile), body);
        }
      }
    }
  }

 private:
  static constexpr int tile_size = 128;

  /// The distances along a side of a tile, from index 1; `bottom[0]` is the one to their left.
  /// The rest fills whole cache lines.
  using Line = std::array<int, tile_size + 16>;
  struct alignas(64) Border {
    Line bottom;
    Line right;
  };

  void solve(int row, int column);

  int side_;
  std::vector<std::uint8_t> letters_;  // One string, then the other.
  std::vector<Border> borders_;
};

}  // namespace bench
