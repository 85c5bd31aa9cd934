#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "fusion/instruction.h"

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
  std::size_t bytes_ = 0;  ///< For each thread.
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
  void make_instructions(std::span<PlannedBuffer> buffers);
  void combine(std::span<const PlannedBuffer> buffers);

  const Pass* pass_;
  std::int64_t rows_;
  std::int64_t slab_;  ///< In rows.
  std::int64_t line_;  ///< Slabs end at multiples of this, which keeps their temporaries aligned.
  double time_ = 0;    ///< Roughly, in nanoseconds on one core.
  std::int64_t scratch_bytes_ = 0;
  std::vector<Instruction> instructions_;
  std::vector<Combination> combinations_;  ///< In order. Each takes the place of its instructions.
};

}  // namespace plait::detail
