#pragma once

#include <cstddef>
#include <cstdint>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// Passes that each update every word of every tile in place.
class Passes {
 public:
  Passes(int passes, int tiles, std::size_t tile_bytes);

  [[nodiscard]] std::size_t variables() const { return tiles_; }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    for (int pass = 0; pass < passes_; ++pass) {
      for (int tile = 0; tile < tiles_; ++tile) {
        session.push(ids(), ids(tile), [this, pass, tile] { update(pass, tile); });
      }
    }
  }

 private:
  void update(int pass, int tile);

  int passes_;
  int tiles_;
  std::size_t tile_words_;
  Buffer<std::uint32_t> words_;
};

}  // namespace bench
