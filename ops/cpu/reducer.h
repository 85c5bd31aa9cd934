#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/fold_loops.h"
#include "plait/ops/detail/walk.h"

namespace plait::detail {

/// The kernel of a reduction. Operand 0 is the row-major result and operand 1 the input.
///
/// The elements behind one result are its *line*. A long line is cut into chunks that are folded in
/// parallel and then joined. The cuts depend on the layout alone, so the bits do too.
class Reducer {
 public:
  struct Task {
    Fold fold;
    DType working;  ///< What the elements are converted to and folded in.
    DType result;
    bool locate;  ///< Whether the result is the index of the extreme, and not its value.
  };

  /// Bit `i` of `axes` says whether axis `i` is reduced.
  Reducer(const Array& x, std::uint64_t axes, const Task& task);

  void operator()(Context& context, std::byte* const* data) const;

 private:
  // Neighbouring results: the first one's place in the order, its line and itself, then the steps
  // to the next.
  struct Run {
    std::int64_t position;
    std::byte* x;
    std::byte* result;
    std::int64_t x_step;
    std::int64_t result_step;
    std::int64_t count;
  };

  void each_run(std::byte* const* data, std::int64_t begin, std::int64_t end,
                FunctionRef<void(const Run&)> visit) const;
  void store(const Run& run, std::byte* values) const;

  // One line at a time.
  void along(Context& context, std::byte* const* data) const;
  const std::byte* packed(std::byte* x, std::int64_t begin, std::int64_t end,
                          std::byte* buffer) const;
  std::int64_t fold_blocks(std::byte* values, std::byte* x, std::int64_t begin,
                           std::int64_t end) const;
  void fold(std::byte* value, std::byte* x, std::int64_t begin, std::int64_t end) const;
  [[nodiscard]] std::int64_t locate(std::byte* x, std::int64_t begin, std::int64_t end) const;

  // Many lines side by side, for when they are short or their elements lie far apart.
  void across(Context& context, std::byte* const* data) const;
  void fold_rows(std::byte* values, const Run& run, std::int64_t begin, std::int64_t end) const;

  Walk results_;  // Operands: the first element of a line, and its result.
  Walk line_;     // Operand 1 is the input; operand 0 only sets the order.
  FoldLoops loops_;
  Loop load_;
  Loop store_;
  std::int64_t size_;  // Of a working element.
  bool converts_;
  bool locates_;
  bool in_turn_;       // Parts of a real product could overflow alone, and meet as 0 x infinity.
  bool packed_lines_;  // Whether the loops can read a whole line where it lies.
};

}  // namespace plait::detail
