#include "tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>

namespace tiles {
namespace {

constexpr int panel = 8;  // Rows that lie together.
constexpr int block = 4;  // Columns whose sums fit in registers.
constexpr int max_order = 16384;

double* at(Tile tile, int i, int j) {
  return &tile.data[((i / panel) * panel * tile.size) + (j * panel) + (i % panel)];
}

/// Takes terms [begin, end) of a b' from the panel of `c` at row i, in `columns` columns from j.
template <int columns>
void subtract(Tile c, Tile a, Tile b, int i, int j, int begin, int end) {
  double sums[columns][panel] = {};
  const double* left = at(a, i, begin);
  const double* right = at(b, j, begin);
  for (int k = begin; k < end; ++k, left += panel, right += panel) {
#pragma GCC unroll 4
    for (int column = 0; column < columns; ++column) {
#pragma omp simd
      for (int row = 0; row < panel; ++row) sums[column][row] += left[row] * right[column];
    }
  }
  for (int column = 0; column < columns; ++column) {
    double* out = at(c, i, j + column);
    for (int row = 0; row < panel; ++row) out[row] -= sums[column][row];
  }
}

void scale(double* column, double by) {
  for (int row = 0; row < panel; ++row) column[row] *= by;
}

/// Element (i, j), for j <= i. The diagonal outweighs the rest of its row.
double original(std::size_t i, std::size_t j, int order) {
  return i == j ? order : (static_cast<double>(((i * 37) + (j * 101)) % 256) / 256) - 0.5;
}

}  // namespace

void factor(Tile a) {
  for (int j = 0; j < a.size; ++j) {
    const int top = j - (j % panel);
    for (int i = top; i < a.size; i += panel) subtract<1>(a, a, a, i, j, 0, j);
    const double inverse = 1 / std::sqrt(*at(a, j, j));
    for (int i = top; i < a.size; i += panel) scale(at(a, i, j), inverse);
    std::fill(at(a, top, j), at(a, j, j), 0.0);
  }
}

void solve(Tile a, Tile l) {
  for (int i = 0; i < a.size; i += panel) {
    for (int first = 0; first < a.size; first += block) {
      subtract<block>(a, a, l, i, first, 0, first);
      for (int j = first; j < first + block; ++j) {
        subtract<1>(a, a, l, i, j, first, j);
        scale(at(a, i, j), 1 / *at(l, j, j));
      }
    }
  }
}

void update(Tile c, Tile a, Tile b) {
  for (int i = 0; i < c.size; i += panel) {
    for (int j = 0; j < c.size; j += block) subtract<block>(c, a, b, i, j, 0, c.size);
  }
}

void update_symmetric(Tile c, Tile a) {
  for (int i = 0; i < c.size; i += panel) {
    for (int j = 0; j < i + panel; j += block) subtract<block>(c, a, a, i, j, 0, c.size);
  }
}

/// Calls `visit(i, j, element)` for j <= i.
template <class Visit>
void Matrix::for_each_element(const Visit& visit) {
  for (int top = 0; top < order_; top += panel) {
    for (int j = 0; j < top + panel; ++j) {
      double* column = at(tile(top / tile_size_, j / tile_size_), top % tile_size_, j % tile_size_);
      for (int i = std::max(top, j); i < top + panel; ++i) {
        visit(static_cast<std::size_t>(i), static_cast<std::size_t>(j), column[i - top]);
      }
    }
  }
}

Matrix::Matrix(int order, int tile_size) : order_(order), tile_size_(tile_size) {
  if (order <= 0 || order > max_order) {
    throw std::invalid_argument("the order, " + std::to_string(order) + ", must be from 8 to " +
                                std::to_string(max_order));
  }
  if (tile_size <= 0 || tile_size % panel != 0 || order % tile_size != 0) {
    throw std::invalid_argument("the tile size, " + std::to_string(tile_size) +
                                ", must be a multiple of 8 that divides the order, " +
                                std::to_string(order));
  }
  lines_.resize(start(tile_count()));
  for_each_element([&](auto i, auto j, double& a) { a = original(i, j, order); });
}

double Matrix::residual() {
  const auto n = static_cast<std::size_t>(order_);
  std::vector<double> x(n);
  for (std::size_t i = 0; i < n; ++i) x[i] = 2 + std::sin(static_cast<double>(i));

  std::vector<double> ax(n);
  std::vector<double> ltx(n);
  std::vector<double> lltx(n);
  for_each_element([&](auto i, auto j, double l) {
    ax[i] += original(i, j, order_) * x[j];
    if (i != j) ax[j] += original(i, j, order_) * x[i];
    ltx[j] += l * x[i];
  });
  for_each_element([&](auto i, auto j, double l) { lltx[i] += l * ltx[j]; });

  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < n; ++i) {
    error = std::hypot(error, ax[i] - lltx[i]);
    norm = std::hypot(norm, ax[i]);
  }
  return error / norm;
}

std::uint64_t Matrix::fingerprint() const {
  std::uint64_t hash = 0;
  for (const Line& line : lines_) {
    for (const double value : line.at) {
      hash = (std::rotl(hash, 23) ^ std::bit_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
    }
  }
  return hash;
}

}  // namespace tiles
