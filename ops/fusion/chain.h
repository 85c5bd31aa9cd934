#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusion/pass.h"
#include "plait/engine/detail/kernels.h"

namespace plait::detail {

/// Operators that a thread has called one after another, as one operation. Once its turn has come,
/// it knows which results nobody can see any more. Those are *dead*, and need not reach memory.
class Chain final : public Sequence {
 public:
  explicit Chain(int threads);

  /// Takes the step, unless the chain is at a limit.
  [[nodiscard]] bool add(std::unique_ptr<Step>& step) noexcept;

  [[nodiscard]] std::span<const std::unique_ptr<Step>> steps() const noexcept { return steps_; }

  void close() noexcept override { excused_.set(0); }
  [[nodiscard]] bool discard(const Resource& resource) noexcept override;
  [[nodiscard]] bool is_void() const noexcept override { return (written_ & ~dead_).none(); }
  bool run(Context& context, bool healthy) noexcept override;
  [[nodiscard]] std::string description() const override;

 private:
  [[nodiscard]] std::size_t number_of(const Resource* memory) const noexcept;
  [[nodiscard]] std::vector<const Step*> needed_steps() const;
  void excuse(const Memory& result, bool alive) noexcept;
  void skip_copies();
  void allocate(BufferSet buffers);
  void free_all_but(BufferSet kept) noexcept;
  void run_passes(Context& context);
  bool run_singly(Context& context) noexcept;

  int threads_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<Memory*> buffers_;
  BufferSet written_, made_, dead_;
  /// While it is open, the program holds its results, and any of them may be about to die.
  Excused excused_;
  std::size_t alive_bytes_ = 0, largest_ = 0;  ///< Of its results.

  // While it runs.
  std::vector<Pass> passes_;
  std::size_t passes_run_ = 0;
  std::array<std::byte*, BufferSet().size()> addresses_ = {};
  /// Stand-ins for the dead results that must be whole, which are freed after their last use.
  std::array<std::unique_ptr<Memory>, BufferSet().size()> spilled_;
};

}  // namespace plait::detail
