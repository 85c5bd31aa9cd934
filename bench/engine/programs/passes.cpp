#include "passes.h"

#include <algorithm>
#include <vector>

namespace bench {

Passes::Passes(int passes, int tiles, std::size_t tile_bytes)
    : passes_(passes),
      tiles_(tiles),
      tile_words_(tile_bytes / sizeof(std::uint32_t)),
      words_(tiles * tile_words_) {}

void Passes::reset() { fill_with_noise(words_.all()); }

std::uint64_t Passes::result() const { return hash_bytes(std::as_bytes(words_.all())); }

[[gnu::noinline]] void Passes::update(int pass, int tile) {
  const std::uint32_t key = noise(pass);
  for (std::uint32_t& word : words_.part(tile, tile_words_)) word = (word ^ key) + 0x9e3779b9;
}

void Passes::in_loops(Loops& loops) {
  for (int pass = 0; pass < passes_; ++pass) {
    loops.for_each(tiles_, [&](int tile) { update(pass, tile); });
  }
}

// A tile gets many passes while it is in the cache. It does not get all of a great number at once,
// so that a few tiles still divide evenly among any number of threads.
void Passes::by_hand(Team& team) {
  constexpr int depth = 100;
  std::vector<Counter> passes_done(tiles_);
  team.share(tiles_ * ((passes_ + depth - 1) / depth), [&](int visit) {
    const int tile = visit % tiles_;
    const int first = visit / tiles_ * depth;
    const int end = std::min(first + depth, passes_);
    passes_done[tile].await(first);
    for (int pass = first; pass < end; ++pass) update(pass, tile);
    passes_done[tile].publish(end);
  });
}

}  // namespace bench
