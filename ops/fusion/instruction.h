#pragma once

// How the steps of a pass run on one slab.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/running_value.h"
#include "fusion/plan.h"

namespace plait::detail {

/// The rows [first, last) of a pass, and the memory for their temporaries.
struct Slab {
  std::byte* scratch;
  std::int64_t first, last;
};

/// The elements of some maps with one shape, as a stack of planes of *lines*. Along a line, every
/// operand is evenly spaced.
struct Lines {
  struct Position {
    std::int64_t plane, line, column;
  };

  /// Unset if the operands have too many axes for that, or short lines.
  [[nodiscard]] static std::optional<Lines> of(std::span<const Step* const> steps);
  /// Calls `visit(position, length, count)` on the elements [begin, end): on `count` whole lines of
  /// a plane, or on a part of one line. It stops once that returns less than `length * count`, and
  /// returns `begin` plus all that it has returned.
  std::int64_t for_each(std::int64_t begin, std::int64_t end, const auto& visit) const;

  /// For a line, a plane and the stack: the extent, and the innermost of the axes that it joins.
  std::array<std::int64_t, 3> extents = {1, 1, 1};
  std::array<std::size_t, 3> axes = {};
};

/// Where an operand's elements lie.
struct Address {
  Address() = default;
  Address(const Step::View& view, const PlannedBuffer& buffer)
      : base(buffer.address),
        offset(buffer.scratch_offset + view.place.byte_offset),
        row_bytes(buffer.row_bytes) {}
  explicit Address(const Number& number) : base(const_cast<std::byte*>(number.data())) {}

  /// Takes the strides that `at` needs from a view.
  void follow(const Step::View& view, const Lines& lines) noexcept;
  [[nodiscard]] Origin origin(const Slab& slab) const noexcept {
    return {base != nullptr ? base : slab.scratch, offset - (slab.first * row_bytes)};
  }
  [[nodiscard]] std::byte* at(const Slab& slab, Lines::Position position) const noexcept {
    return origin(slab) + ((position.column * strides[0]) + (position.line * strides[1]) +
                           (position.plane * strides[2]));
  }

  std::byte* base = nullptr;   ///< Null for a temporary.
  std::int64_t offset = 0;     ///< Of the first element, for the first slab.
  std::int64_t row_bytes = 0;  ///< Of a temporary. Each slab puts its first row in the same place.
  std::array<std::int64_t, 3> strides = {};  ///< For the levels of its `Lines`.
};

/// One step. Most maps call their loop on each line, and the others are left to their kernels.
class Instruction {
 public:
  /// The pass has this many `rows`. Throws `MemoryError`.
  Instruction(const Step& step, std::int64_t rows, std::span<const PlannedBuffer> buffers);

  /// The length of its lines, if it runs by lines and its rows are elements.
  [[nodiscard]] std::optional<std::int64_t> line_length() const noexcept;

  /// It leaves out the slab's first `skipped` elements, which must be 0 unless it runs by lines.
  void run(const Slab& slab, std::int64_t skipped = 0) const;
  /// Call after all slabs, for a reduction that has been fed.
  void finish(Context& context) const;

 private:
  friend class Combination;
  void run_kernel(const Slab& slab) const;

  const Step* step_;
  std::int64_t width_, results_;  ///< In a row.
  Loop loop_ = nullptr;           ///< Null unless it runs by lines. Then numbers are operands too.
  Lines lines_;
  std::array<std::int64_t, Launch::max_operands> steps_ = {};
  std::array<Address, Launch::max_operands> operands_ = {};
  std::unique_ptr<Memory> partial_;  ///< Of a reduction that is fed.
};

/// Neighbouring instructions whose results, but for the last, can stay in registers.
class Combination {
 public:
  /// The longest combination that starts with the first instruction, if any. The instructions are
  /// those of `steps`.
  [[nodiscard]] static std::optional<Combination> find(std::span<const Instruction> instructions,
                                                       std::span<const Step* const> steps,
                                                       std::span<const PlannedBuffer> buffers);

  [[nodiscard]] std::span<const Instruction> instructions() const noexcept { return instructions_; }
  void run(const Slab& slab) const;

 private:
  static constexpr std::size_t most_terms = 16;
  struct PlannedTerm {
    Term::Action action;
    Address operand;
  };

  std::span<const Instruction> instructions_;
  RunningLoop loop_ = nullptr;
  Lines lines_;
  Address result_;
  std::vector<PlannedTerm> terms_;
};

}  // namespace plait::detail
