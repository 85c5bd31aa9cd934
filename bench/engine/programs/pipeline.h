#pragma once

#include <cstddef>
#include <cstdint>

#include "data.h"
#include "engine/streams.h"
#include "loops.h"
#include "team.h"

namespace bench {

/// Copies each block of a source into one of eight slots, hashes it, and appends it and its hash to
/// a sink. Both are in memory, so that no disk is measured.
class Pipeline {
 public:
  explicit Pipeline(int blocks);

  [[nodiscard]] std::size_t variables() const { return slots + 1; }
  void reset();
  [[nodiscard]] std::uint64_t result() const;
  void in_loops(Loops& loops);
  void by_hand(Team& team);

  void push(auto& session) {
    constexpr int sink = slots;
    for (int block = 0; block < blocks_; ++block) {
      const int slot = block % slots;
      if (block >= slots) session.wait_for_slot(static_cast<Id>(slot));
      session.push(ids(), ids(slot), [this, block, slot] { read(block, slot); });
      session.push(ids(), ids(slot), [this, slot] { hash(slot); });
      session.push(ids(slot), ids(sink), [this, slot] { write(slot); });
    }
  }

 private:
  static constexpr int slots = 8;
  static constexpr std::size_t block_words = 16384;
  static constexpr std::size_t record_words = block_words + 16;  // The hash has a cache line.

  void read(int block, int slot);
  void hash(int slot);
  void write(int slot);

  int blocks_;
  Buffer<std::uint32_t> source_;
  Buffer<std::uint32_t> slots_;
  Buffer<std::uint32_t> sink_;
  alignas(64) std::size_t written_ = 0;
};

}  // namespace bench
