#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusion/step.h"

namespace plait::detail {

/// The product of the first `depth` extents.
[[nodiscard]] std::int64_t rows_of(const Shape& shape, std::size_t depth);

/// Steps that go through memory together. Their shapes share some leading axes, and an index on
/// those is a *row*. No row depends on another, so all steps run on a few rows, a *slab*, while
/// those are in cache. If all axes are shared, a row is one element.
class Pass {
 public:
  explicit Pass(const Step& last);
  /// Of maps with one shape, in which no element depends on another.
  explicit Pass(std::span<const Step> steps);

  /// Puts a step in front of the others, unless that would change a result or gain nothing.
  [[nodiscard]] bool prepend(const Step& step);

  /// In the order of their calls.
  [[nodiscard]] std::span<const Step* const> steps() const noexcept { return steps_; }
  [[nodiscard]] BufferSet buffers() const noexcept { return read_ | written_; }

  /// `memory` has the address of each buffer, but for the `temporaries`. Those must be fresh
  /// results of its steps that nothing else reads, and exist only a slab at a time. It throws
  /// `MemoryError` only before it has written anything.
  void run(Context& context, std::span<std::byte* const> memory, BufferSet temporaries,
           int threads) const;

 private:
  [[nodiscard]] std::size_t depth_with(const Step& step) const;

  std::vector<const Step*> steps_;
  BufferSet read_, written_;
  std::size_t depth_;     ///< How many axes are shared.
  std::int64_t largest_;  ///< The size of a step.
  /// Of the reductions that gather elements from many slabs. Then a row is one element.
  std::optional<Reducer::Cuts> cuts_;
};

/// Divides steps, which are in the order of their calls, into passes that give the same result.
[[nodiscard]] std::vector<Pass> plan_passes(std::vector<const Step*> steps);

/// Runs one step on whole buffers.
void run_alone(Context& context, const Step& step, std::span<std::byte* const> memory);

}  // namespace plait::detail
