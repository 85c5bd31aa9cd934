#include "pipeline.h"

#include <algorithm>

namespace bench {

Pipeline::Pipeline(int blocks)
    : blocks_(blocks),
      source_(blocks * block_words),
      slots_(slots * record_words),
      sink_(blocks * record_words) {
  fill_with_noise(source_.all());
}

void Pipeline::reset() {
  std::ranges::fill(slots_.all(), 0);
  std::ranges::fill(sink_.all(), 0);
  written_ = 0;
}

std::uint64_t Pipeline::result() const { return hash_bytes(std::as_bytes(sink_.all())); }

[[gnu::noinline]] void Pipeline::read(int block, int slot) {
  std::ranges::copy(source_.part(block, block_words), slots_.part(slot, record_words).begin());
}

// FNV-1a.
[[gnu::noinline]] void Pipeline::hash(int slot) {
  const std::span<std::uint32_t> record = slots_.part(slot, record_words);
  std::uint32_t value = 0x811c9dc5;
  for (const std::byte byte : std::as_bytes(record.first(block_words))) {
    value = (value ^ std::to_integer<std::uint32_t>(byte)) * 0x01000193;
  }
  record[block_words] = value;
}

[[gnu::noinline]] void Pipeline::write(int slot) {
  std::ranges::copy(slots_.part(slot, record_words), sink_.part(written_++, record_words).begin());
}

void Pipeline::in_loops(Loops& loops) {
  const auto read_and_hash = [&](int block) {
    read(block, block % slots);
    hash(block % slots);
  };
  loops.pipeline(blocks_, slots, read_and_hash, [&](int block) { write(block % slots); });
}

// A thread keeps one slot in its cache, and takes each block through all three stages.
void Pipeline::by_hand(Team& team) {
  Counter next;
  Counter written;
  team.run([&](int slot) {
    if (slot >= slots) return;
    for (int block = next.take(); block < blocks_; block = next.take()) {
      read(block, slot);
      hash(slot);
      written.await(block);
      write(slot);
      written.publish(block + 1);
    }
  });
}

}  // namespace bench
