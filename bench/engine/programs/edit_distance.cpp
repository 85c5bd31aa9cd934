#include "edit_distance.h"

#include <algorithm>
#include <numeric>

namespace bench {

EditDistance::EditDistance(int tiles_a_side)
    : side_(tiles_a_side), letters_(2 * side_ * tile_size), borders_(side_ * side_) {
  for (std::size_t i = 0; i < letters_.size(); ++i) letters_[i] = noise(i) % 4;
}

void EditDistance::reset() { std::ranges::fill(borders_, Border{}); }

std::uint64_t EditDistance::result() const {
  return hash_bytes(std::as_bytes(std::span(borders_)));
}

[[gnu::noinline]] void EditDistance::solve(int row, int column) {
  const auto counting_from = [](int first) {
    Line line;
    std::iota(line.begin(), line.end(), first);
    return line;
  };
  const int tile = (row * side_) + column;
  Line line = row > 0 ? borders_[tile - side_].bottom : counting_from(column * tile_size);
  const Line left = column > 0 ? borders_[tile - 1].right : counting_from(row * tile_size);
  const std::uint8_t* const down = &letters_[row * tile_size];
  const std::uint8_t* const across = &letters_[(side_ + column) * tile_size];
  Border& border = borders_[tile];
  for (int i = 0; i < tile_size; ++i) {
    int diagonal = line[0];
    int distance = line[0] = left[i + 1];
    for (int j = 0; j < tile_size; ++j) {
      const int above = line[j + 1];
      const int replaced = diagonal + static_cast<int>(down[i] != across[j]);
      const int from_above = std::min(above + 1, replaced);
      distance = line[j + 1] = std::min(distance + 1, from_above);
      diagonal = above;
    }
    border.right[i + 1] = distance;
  }
  border.bottom = line;
}

void EditDistance::in_loops(Loops& loops) {
  for (int diagonal = 0; diagonal < (2 * side_) - 1; ++diagonal) {
    const int first = std::max(0, diagonal - side_ + 1);
    const int count = std::min(diagonal, side_ - 1) - first + 1;
    loops.for_each(count, [&](int i) { solve(first + i, diagonal - first - i); });
  }
}

// A thread takes a whole row of tiles, and follows the thread of the row above.
void EditDistance::by_hand(Team& team) {
  std::vector<Counter> columns_done(side_);
  team.share(side_, [&](int row) {
    for (int column = 0; column < side_; ++column) {
      if (row > 0) columns_done[row - 1].await(column + 1);
      solve(row, column);
      columns_done[row].publish(column + 1);
    }
  });
}

}  // namespace bench
