#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "fusion/plan.h"

namespace plait::detail {

/// Memory for the temporaries of each thread that runs a part of a tape.
class Scratch {
 public:
  /// One thread may help besides the engine's.
  explicit Scratch(int threads) : count_(static_cast<std::size_t>(threads) + 1) {}

  /// No thread may be using it. Throws `MemoryError`.
  void reserve(std::int64_t bytes);
  /// Calls `work` with memory that no other thread has meanwhile.
  void use(FunctionRef<void(std::byte*)> work);

 private:
  std::size_t count_;
  std::size_t bytes_ = 0;  ///< For each.
  std::unique_ptr<Memory> memory_;
  std::vector<std::atomic<bool>> taken_;
};

/// A pass, ready to run. All its steps run on a few rows, a *slab*, before any runs on the next.
///
/// Each step runs the kernel that it would run alone, on a part of its range, and no kernel's bits
/// depend on where a range starts. So fusion cannot change them.
class Program {
 public:
  /// Every buffer of the pass must have its address, but for the temporaries. Throws `MemoryError`.
  Program(const Pass& pass, std::span<PlannedBuffer> buffers);

  [[nodiscard]] const Pass& pass() const noexcept { return *pass_; }
  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }
  [[nodiscard]] std::int64_t scratch_bytes() const noexcept { return scratch_bytes_; }

  /// Runs all its rows, in parallel.
  void run(Context& context, Scratch& scratch, int threads) const;
  /// Runs the rows [first, last) on this thread.
  void run_rows(std::byte* scratch, std::int64_t first, std::int64_t last) const;

 private:
  /// Where an operand's elements lie for the slab that starts at a row.
  struct Address {
    [[nodiscard]] Origin at(std::byte* scratch, std::int64_t row) const noexcept {
      return {base != nullptr ? base : scratch, offset - (row * row_bytes)};
    }

    std::byte* base;         ///< Null for a temporary.
    std::int64_t offset;     ///< Of the first element, for the first slab.
    std::int64_t row_bytes;  ///< Of a temporary. Each slab puts its first row in the same place.
    std::int64_t plane_stride = 0, line_stride = 0;
  };
  /// A step. Most maps are a stack of planes of *lines*, on each of which they call their loop.
  struct Instruction {
    void call_loop_directly(const MapKernel::Call& call);
    void run_lines(std::byte* scratch, std::int64_t first, std::int64_t last) const;
    void run_kernel(std::byte* scratch, std::int64_t first, std::int64_t last) const;

    const Step* step;
    std::int64_t width;    ///< Its elements in a row.
    std::int64_t results;  ///< Its results in a row.
    Loop loop = nullptr;   ///< Null unless it runs by lines. Then its numbers are operands too.
    std::int64_t line_length = 0, lines_in_plane = 0;
    std::array<std::int64_t, Launch::max_operands> steps = {};
    std::array<Address, Launch::max_operands> operands = {};
    std::unique_ptr<Memory> partial = {};  ///< Of a reduction that is fed.
  };

  const Pass* pass_;
  std::int64_t rows_;
  std::int64_t slab_;  ///< In rows.
  std::int64_t line_;  ///< Slabs end at multiples of this, which keeps their temporaries aligned.
  double cost_ = 0;    ///< Of a row, in nanoseconds.
  std::int64_t scratch_bytes_ = 0;
  std::vector<Instruction> instructions_;
};

}  // namespace plait::detail
