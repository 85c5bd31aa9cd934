#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cpu/fold_loops.h"
#include "plait/ops/detail/walk.h"

namespace plait::detail {

/// The kernel of a reduction. Operand 0 is the row-major result and operand 1 the input.
///
/// The elements behind one result are its *line*. A long line is cut into *parts* that are folded
/// in parallel and then joined. The cuts depend on the layout alone, so the bits do too.
class Reducer {
 public:
  struct Params {
    Fold fold;
    DType working;  ///< What the elements are converted to and folded in.
    DType result;
    bool locate;  ///< Whether the result is the index of the extreme, and not its value.
  };

  /// Bit `i` of `axes` says whether axis `i` is reduced.
  Reducer(const Array& x, std::uint64_t axes, const Params& params);

  void operator()(Context& context, std::byte* const* data) const {
    run(&context, data[0], data[1], results_.size());
  }

  /// Roughly, in nanoseconds for each element of the input.
  [[nodiscard]] double cost() const noexcept { return cost_; }

  // The rest is for a contiguous input that is never in memory as a whole.

  /// Sets the first `count` results. Without a context it stays on this thread, and their lines may
  /// have `most_without_context` elements in all.
  void run(Context* context, std::byte* result, std::byte* x, std::int64_t count) const;
  static constexpr std::int64_t most_without_context = 1 << 17;

  /// How the input may be fed, in elements. It is cut at each multiple of `span`, and in between at
  /// each multiple of `part`. Any thread may feed a part, in order, in multiples of `quantum`.
  struct Cuts {
    std::int64_t span, part, quantum;
    bool operator==(const Cuts&) const = default;
  };
  /// Unset if it cannot be fed.
  [[nodiscard]] std::optional<Cuts> cuts() const noexcept;
  [[nodiscard]] std::int64_t partial_bytes() const noexcept {
    return results_.size() * parts_ * size_;
  }
  /// Folds the elements [begin, end), which start at `x`, into the partial results.
  void feed(std::byte* partial, std::byte* x, std::int64_t begin, std::int64_t end) const;
  void finish(Context& context, std::byte* result, std::byte* partial) const {
    finish(&context, {result, nullptr, partial, results_.size()});
  }

 private:
  struct Job {
    std::byte* result;
    std::byte* x;
    std::byte* partial;  // Null if lines have one part. Otherwise `x` is read only to locate.
    std::int64_t count;
  };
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

  void each_run(const Job& job, std::int64_t begin, std::int64_t end,
                FunctionRef<void(const Run&)> visit) const;
  void in_pieces(Context* context, std::int64_t count, std::int64_t each, std::int64_t least,
                 FunctionRef<void(std::int64_t, std::int64_t)> piece) const;
  void fold_parts(Context* context, const Job& job) const;
  void finish(Context* context, const Job& job) const;

  // One line at a time. The partial results are a row for each line.
  const std::byte* part_of(std::byte* x, std::int64_t begin, std::int64_t end,
                           std::byte* buffer) const;
  void fold_part(std::byte* value, std::byte* x, std::int64_t begin, std::int64_t end) const;
  void fold_leaves(const Job& job, std::int64_t begin, std::int64_t end) const;
  void finish_along(std::byte* values, const Job& job, const Run& run) const;

  // Many lines side by side, for when they are short or their elements lie far apart. The partial
  // results are a row for each part.
  void each_row(const Run& run, std::int64_t begin, std::int64_t end,
                FunctionRef<void(const std::byte*, std::int64_t, std::int64_t)> visit) const;
  void fold_rows(std::byte* values, const Run& run, std::int64_t begin, std::int64_t end,
                 bool first) const;
  void finish_across(std::byte* values, const Job& job, const Run& run) const;

  Walk results_;  // Operands: the first element of a line, and its result.
  Walk line_;     // Operand 1 is the input; operand 0 only sets the order.
  FoldLoops loops_;
  Loop load_;
  Loop store_;
  DType working_;
  std::int64_t size_;        // Of a working element.
  std::int64_t input_size_;  // Of an input element.
  bool converts_;
  bool locates_;
  bool in_turn_;       // Parts of a real product could overflow alone, and meet as 0 x infinity.
  bool packed_lines_;  // Whether the loops can read a whole line where it lies.
  bool across_;
  std::int64_t part_;  // The elements in a part.
  std::int64_t parts_;
  double cost_;
};

}  // namespace plait::detail
