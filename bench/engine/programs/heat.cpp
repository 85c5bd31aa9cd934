#include "heat.h"

#include <algorithm>
#include <vector>

namespace bench {

Heat::Heat(const Shape& shape)
    : shape_(shape),
      grid_size_(((shape.strips * shape.strip_rows) + 2) * shape.columns),
      grids_(2 * grid_size_) {}

void Heat::reset() {
  const std::span<float> grids = grids_.all();
  for (std::size_t i = 0; i < grid_size_; ++i) {
    grids[i] = grids[grid_size_ + i] = static_cast<float>(1 + (noise(i) % 1024));
  }
}

std::uint64_t Heat::result() const { return hash_bytes(std::as_bytes(grids_.all())); }

[[gnu::noinline]] void Heat::advance(int step, int strip) {
  const std::size_t columns = shape_.columns;
  const float* const from = grids_.part(step % 2, grid_size_).data();
  float* const to = grids_.part(1 - (step % 2), grid_size_).data();
  const std::size_t first = 1 + (strip * shape_.strip_rows);
  for (std::size_t row = first; row < first + shape_.strip_rows; ++row) {
    for (std::size_t i = (row * columns) + 1; i < ((row + 1) * columns) - 1; ++i) {
      to[i] =
          0.2F * (from[i] + (from[i - 1] + from[i + 1]) + (from[i - columns] + from[i + columns]));
    }
  }
}

void Heat::in_loops(Loops& loops) {
  for (int step = 0; step < shape_.steps; ++step) {
    loops.for_each(shape_.strips, [&](int strip) { advance(step, strip); });
  }
}

// Each thread keeps a band of strips, and sweeps it with `skew` steps at once, each a strip behind
// the one before. Neighbours sweep in opposite directions, so that they reach their common edge
// together, and no thread waits for more than the strip across that edge.
void Heat::by_hand(Team& team) {
  const int strips = shape_.strips;
  const int bands = std::min(team.size(), strips);
  std::vector<Counter> steps_done(strips);
  const auto advance_when_ready = [&](int step, int strip) {
    if (strip > 0) steps_done[strip - 1].await(step);
    if (strip < strips - 1) steps_done[strip + 1].await(step);
    advance(step, strip);
    steps_done[strip].publish(step + 1);
  };
  team.run([&](int band) {
    if (band >= bands) return;
    const int first = strips * band / bands;
    const int width = (strips * (band + 1) / bands) - first;
    for (int step = 0; step < shape_.steps; step += shape_.skew) {
      const int depth = std::min(shape_.skew, shape_.steps - step);
      for (int front = 0; front < width + depth - 1; ++front) {
        for (int lag = std::max(0, front - width + 1); lag < depth && lag <= front; ++lag) {
          const int offset = front - lag;
          advance_when_ready(step + lag, first + (band % 2 == 0 ? offset : width - 1 - offset));
        }
      }
    }
  });
}

}  // namespace bench
