#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/cells.h"
#include "loops.h"

namespace bench {

/// Waits for each of eight slots in turn, and gives it another body of `work` steps.
class Slots {
 public:
  Slots(int bodies, std::uint32_t work) : bodies_(bodies), work_(work) {}

  [[nodiscard]] std::size_t variables() const { return slots; }
  void reset() { cells_ = make_cells(slots, work_); }

  [[nodiscard]] std::uint64_t result() const {
    std::uint64_t sum = 0;
    for (const Cell& cell : cells_) sum += cell.value;
    return sum;
  }

  void in_loops(Loops& loops) {
    loops.pipeline(bodies_, slots, [&](int i) { body(i)(); }, [](int /*i*/) {});
  }

  void push(auto& session) {
    for (int i = 0; i < bodies_; ++i) {
      if (i >= slots) session.wait_for_slot(static_cast<Id>(i % slots));
      session.push(ids(), ids(i % slots), body(i));
    }
  }

 private:
  static constexpr int slots = 8;

  Mix<true, 0> body(int i) { return {cells_.data(), {}, static_cast<Id>(i % slots)}; }

  int bodies_;
  std::uint32_t work_;
  Cells cells_;
};

}  // namespace bench
