#pragma once

#include <cstddef>
#include <cstdint>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// A chain on one block of 32 KB, pushed among independent bodies that each have a block.
class LongChain {
 public:
  struct Shape {
    int before;  ///< Independent bodies ahead of the chain.
    int links;
    int after;
    int rounds;  ///< How often a body goes through its block, at about 5 microseconds a time.
  };

  explicit LongChain(const Shape& shape);

  [[nodiscard]] std::size_t variables() const { return blocks(); }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    for (int block = 0; block < blocks(); ++block) {
      for (int link = 0; link < bodies_on(block); ++link) {
        session.push(ids(), ids(block), [this, block, link] { stir(block, link); });
      }
    }
  }

 private:
  static constexpr std::size_t block_words = 8192;

  [[nodiscard]] int blocks() const { return shape_.before + 1 + shape_.after; }
  [[nodiscard]] int bodies_on(int block) const { return block == shape_.before ? shape_.links : 1; }
  void stir(int block, int link);
  void finish(int block);

  Shape shape_;
  Buffer<std::uint32_t> words_;
};

}  // namespace bench
