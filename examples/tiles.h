#pragma once

// A tiled symmetric matrix, and the four kernels of its Cholesky factorisation.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tiles {

/// A borrowed square tile. It is stored in panels of eight rows, each panel column by column.
struct Tile {
  double* data;
  int size;
};

/// Replaces the lower triangle of `a` by the L for which L L' = a.
void factor(Tile a);
/// Replaces `a` by the X for which X l' = a, where `l` is lower triangular.
void solve(Tile a, Tile l);
/// c -= a b'.
void update(Tile c, Tile a, Tile b);
/// c -= a a', on the lower triangle.
void update_symmetric(Tile c, Tile a);

/// The lower triangle of a positive definite matrix that depends on its order alone.
class Matrix {
 public:
  /// Throws `std::invalid_argument` unless `tile_size` is a multiple of 8 that divides `order`.
  Matrix(int order, int tile_size);

  /// Tiles along one side.
  [[nodiscard]] int tiles() const { return order_ / tile_size_; }
  [[nodiscard]] std::size_t tile_count() const { return index(tiles(), 0); }
  /// The number of tile (i, j), for j <= i: below `tile_count()`.
  [[nodiscard]] static std::size_t index(int i, int j) {
    const auto row = static_cast<std::size_t>(i);
    return (row * (row + 1) / 2) + static_cast<std::size_t>(j);
  }
  [[nodiscard]] Tile tile(std::size_t number) { return {&lines_[start(number)].at[0], tile_size_}; }
  [[nodiscard]] Tile tile(int i, int j) { return tile(index(i, j)); }

  /// |A x - L L' x| / |A x| for a fixed x, where L is the contents and A the original matrix.
  [[nodiscard]] double residual();
  /// A hash of the contents' bits.
  [[nodiscard]] std::uint64_t fingerprint() const;

 private:
  struct alignas(64) Line {
    double at[8];
  };

  [[nodiscard]] std::size_t start(std::size_t number) const {
    return number * static_cast<std::size_t>(tile_size_ * tile_size_ / 8);
  }
  template <class Visit>
  void for_each_element(const Visit& visit);

  int order_;
  int tile_size_;
  std::vector<Line> lines_;
};

}  // namespace tiles
