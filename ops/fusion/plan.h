#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusion/passes.h"

namespace plait::detail {

/// What a plan knows of a buffer. It is *dead* if the tape made it and the program has dropped it.
struct PlannedBuffer {
  Memory* memory;
  bool dead = false;
  /// Whether it is dead and only one pass uses it, so that it exists a few rows at a time.
  bool temporary = false;
  const Pass* first_pass = nullptr;
  const Step* last_user = nullptr;
  /// While the tape runs: where its bytes lie, and where a temporary's do in a thread's scratch.
  std::byte* address = nullptr;
  std::int64_t scratch_offset = 0, row_bytes = 0;
};

/// A tape's steps in passes, without those whose results nobody sees.
class Plan {
 public:
  /// It refers to the steps, and sets those to null that others absorb.
  explicit Plan(std::span<std::unique_ptr<Step>> steps);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  [[nodiscard]] std::span<const Pass> passes() const noexcept { return passes_; }
  [[nodiscard]] std::span<PlannedBuffer> buffers() noexcept { return buffers_; }
  /// For a trace: the passes, and then in brackets the steps that were left out.
  [[nodiscard]] std::string description() const;

 private:
  void number_buffers(std::span<std::unique_ptr<Step>> steps);
  void choose_steps(std::span<std::unique_ptr<Step>> steps);
  void find_lifetimes() noexcept;

  std::vector<PlannedBuffer> buffers_;
  std::vector<const Step*> needed_, left_out_;
  std::vector<Pass> passes_;
};

}  // namespace plait::detail
