#pragma once

#include <cstddef>
#include <cstdint>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// Heat flow on a grid with fixed borders: a five-point stencil between two buffers, in strips.
class Heat {
 public:
  struct Shape {
    int steps;
    int strips;  ///< At least two.
    std::size_t strip_rows;
    std::size_t columns;
    int skew;  ///< How many steps the order made by hand takes in one sweep.
  };

  explicit Heat(const Shape& shape);

  [[nodiscard]] std::size_t variables() const { return std::size_t{2} * shape_.strips; }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    const int strips = shape_.strips;
    for (int step = 0; step < shape_.steps; ++step) {
      for (int strip = 0; strip < strips; ++strip) {
        const int from = ((step % 2) * strips) + strip;
        const Ids<1> to = ids((from + strips) % (2 * strips));
        const auto body = [this, step, strip] { advance(step, strip); };
        if (strip == 0) {
          session.push(ids(from, from + 1), to, body);
        } else if (strip == strips - 1) {
          session.push(ids(from - 1, from), to, body);
        } else {
          session.push(ids(from - 1, from, from + 1), to, body);
        }
      }
    }
  }

 private:
  void advance(int step, int strip);

  Shape shape_;
  std::size_t grid_size_;
  Buffer<float> grids_;
};

}  // namespace bench
