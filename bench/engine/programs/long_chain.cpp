#include "long_chain.h"

#include <bit>

namespace bench {

LongChain::LongChain(const Shape& shape) : shape_(shape), words_(blocks() * block_words) {}

void LongChain::reset() { fill_with_noise(words_.all()); }

std::uint64_t LongChain::result() const { return hash_bytes(std::as_bytes(words_.all())); }

[[gnu::noinline]] void LongChain::stir(int block, int link) {
  std::uint32_t carry = noise(link);
  for (int round = 0; round < shape_.rounds; ++round) {
    for (std::uint32_t& word : words_.part(block, block_words)) {
      carry = std::rotl(carry + word, 7);
      word = carry;
    }
  }
}

void LongChain::finish(int block) {
  for (int link = 0; link < bodies_on(block); ++link) stir(block, link);
}

// The whole chain is one iteration, in its place among the others.
void LongChain::in_loops(Loops& loops) {
  loops.for_each(blocks(), [&](int block) { finish(block); });
}

// The chain starts first, and stays on its thread.
void LongChain::by_hand(Team& team) {
  team.share(blocks(), [&](int i) { finish((shape_.before + i) % blocks()); });
}

}  // namespace bench
