#pragma once

// The one N-d traversal. Kernels supply only 1-D loops.

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "plait/ops/array.h"
#include "plait/ops/detail/layout.h"

namespace plait::detail {

/// Handles `count` elements of each operand. Operand `k` starts at `data[k]` and advances by
/// `steps[k]` bytes. Operand 0 is the result.
using LoopSignature = void(std::byte* const* data, const std::int64_t* steps, std::int64_t count);
using Loop = LoopSignature*;
using LoopRef = FunctionRef<LoopSignature>;

/// How an operand lies in memory. It borrows its shape and strides.
struct Strided {
  /// One element, which stands still. As operand 0, it makes a walk row-major.
  Strided() noexcept = default;
  Strided(Extents extents, Extents element_strides, std::int64_t element_size) noexcept
      : shape(extents), strides(element_strides), item_size(element_size) {}
  Strided(const Array& array)
      : Strided(array.shape(), array.strides(), plait::item_size(array.dtype())) {}

  Extents shape;
  Extents strides;
  std::int64_t item_size = 0;
};

/// A plan for visiting the same index of several operands together, in as few and as long runs as
/// their layouts allow. It follows the memory order of operand 0, so it is row-major if that is.
/// It is made at the push, and small enough to travel in the closure.
class Walk {
 public:
  static constexpr std::size_t max_operands = 6;
  /// Elements for each piece of a parallel run: enough to repay waking a worker.
  static constexpr std::int64_t default_grain = 1 << 16;

  /// Each operand must broadcast to `shape`.
  Walk(Extents shape, std::span<const Strided> operands);
  Walk(Extents shape, std::initializer_list<Strided> operands) : Walk(shape, std::span(operands)) {}

  [[nodiscard]] std::int64_t size() const noexcept;
  /// The elements in a whole run, and the bytes between an operand's.
  [[nodiscard]] std::int64_t run_length() const noexcept { return plan_[1]; }
  [[nodiscard]] std::int64_t run_step(std::size_t operand) const noexcept {
    return plan_[2 + operand];
  }

  /// The plan has at least one axis. Each, from the innermost, is an extent and then the steps.
  [[nodiscard]] int rank() const noexcept {
    return static_cast<int>(plan_.size() / (operands() + 1));
  }
  [[nodiscard]] Extents axis(int index) const noexcept {
    return Extents(plan_).subspan(1 + static_cast<std::size_t>(index) * (operands() + 1),
                                  operands() + 1);
  }

  /// The bytes from an operand's first element to that at one position of the order.
  [[nodiscard]] std::int64_t offset_at(std::size_t operand, std::int64_t position) const noexcept {
    std::int64_t offset = 0;
    const std::int64_t* axis = plan_.data() + 1;
    for (; position >= axis[0]; position /= axis[0], axis += operands() + 1)
      offset += position % axis[0] * axis[1 + operand];
    return offset + position * axis[1 + operand];
  }
  /// Each operand's element at one position of the order.
  [[nodiscard]] std::array<std::byte*, max_operands> at(std::byte* const* data,
                                                        std::int64_t position) const;

  /// Visits elements [begin, end) of the order, on this thread.
  void run(std::byte* const* data, LoopRef loop, std::int64_t begin, std::int64_t end) const;
  /// Visits all elements, on this thread.
  void run(std::byte* const* data, LoopRef loop) const { run(data, loop, 0, size()); }
  /// Visits all elements, in parallel pieces of `grain`. No two may write the same element.
  void run(const Context& context, std::byte* const* data, LoopRef loop,
           std::int64_t grain = default_grain) const;

 private:
  [[nodiscard]] std::size_t operands() const noexcept { return static_cast<std::size_t>(plan_[0]); }

  // The number of operands; then, for each axis from the innermost, its extent and each operand's
  // step in bytes. There is at least one axis.
  SmallVector<8> plan_;
};

}  // namespace plait::detail
