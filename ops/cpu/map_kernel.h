#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "cpu/cost.h"
#include "plait/ops/detail/walk.h"
#include "plait/ops/elementwise.h"

namespace plait::detail {

/// Where an operand's first element lies, or would if more than a part of it were in memory.
struct Origin {
  [[nodiscard]] std::byte* operator+(std::int64_t offset) const noexcept {
    return base + (shift + offset);
  }

  std::byte* base;
  std::int64_t shift = 0;
};

/// An element of any dtype.
struct alignas(8) Number : std::array<std::byte, item_size(DType::complex128)> {};

/// Runs a loop over operands of any layout and dtype, in the row-major order of the result. Those
/// that the loop cannot use where they lie pass through buffers, a block at a time.
class MapKernel {
 public:
  static constexpr std::size_t max_operands = 4;

  struct Operand {
    const Array* array = nullptr;  ///< Null for a number.
    DType in_loop = DType::bool_;
    Number number = {};  ///< Of that dtype.
  };
  struct Params {
    Loop loop;
    bool takes_any_steps = false;        ///< True of a `cast_loop`; not of an `elementwise_loop`.
    double cost;                         ///< With packed operands.
    std::optional<Elementwise> id = {};  ///< If it is an operator's own loop.
  };

  /// The first operand is the result, which the others must broadcast to.
  MapKernel(const Params& params, std::span<const Operand> operands);

  /// Whether it copies an array, bit for bit.
  [[nodiscard]] bool is_copy() const noexcept {
    return takes_any_steps_ && slots_[1].array >= 0 && slots_[0].dtype == slots_[1].dtype;
  }
  [[nodiscard]] double cost() const noexcept { return cost_; }
  /// Gives its result other strides, in bytes.
  void retarget(const Shape& shape, const Shape& strides);

  /// How to call the loop on a run of elements that are evenly spaced in every operand.
  struct Call {
    Loop loop;
    std::array<std::int64_t, max_operands> steps;
    std::array<const Number*, max_operands> numbers;  ///< The arrays take the places of the nulls.
    std::optional<Elementwise> id;
    DType dtype;  ///< Of the result.
  };
  /// Unset if an operand must pass through a buffer.
  [[nodiscard]] std::optional<Call> call() const noexcept;

  /// Sets all the elements. Here and below, `data` and `arrays` leave out the numbers.
  void operator()(Context& context, std::byte* const* data) const;
  /// Sets all the elements, of which there must be some, on this thread.
  void run_alone(std::byte* const* data) const { run(origins(data).data(), 0, size_); }
  /// Sets the elements [begin, end), on this thread.
  void run(const Origin* arrays, std::int64_t begin, std::int64_t end) const {
    if (!direct_) return run_in_blocks(arrays, begin, end);
    std::array<std::byte*, max_operands> at;
    for (std::size_t k = 0; k < count_; ++k) at[k] = origin(k, arrays) + begin * steps_[k];
    loop_(at.data(), steps_.data(), end - begin);
  }

 private:
  struct Slot {
    std::optional<Walk> walk;  ///< Unless its elements are evenly spaced. It is operand 1 there.
    Number number;
    Loop cast = nullptr;    ///< To or from a buffer, if it passes through one.
    std::int64_t step = 0;  ///< Within a run.
    DType dtype = DType::bool_, in_loop = DType::bool_;
    std::int8_t array = -1;   ///< Its index among the arrays, or -1 for a number.
    bool short_runs = false;  ///< Whether a block takes in several runs.
  };

  [[nodiscard]] Origin origin(std::size_t k, const Origin* arrays) const noexcept {
    const Slot& slot = slots_[k];
    return slot.array < 0 ? Origin{const_cast<std::byte*>(slot.number.data())} : arrays[slot.array];
  }
  [[nodiscard]] std::array<Origin, max_operands> origins(std::byte* const* data) const noexcept {
    std::array<Origin, max_operands> arrays;
    for (std::size_t k = 0; k < count_; ++k) {
      if (const std::int8_t i = slots_[k].array; i >= 0) arrays[i] = {data[i]};
    }
    return arrays;
  }
  void follow(std::size_t k, Walk walk);
  void choose_buffer(std::size_t k);
  void run_in_blocks(const Origin* arrays, std::int64_t begin, std::int64_t end) const;
  void transfer(std::size_t k, Origin origin, std::int64_t run_offset, std::byte* buffer,
                std::int64_t begin, std::int64_t count) const;

  Loop loop_;
  std::optional<Elementwise> id_;
  std::size_t count_;
  bool takes_any_steps_;
  bool direct_ = true;              ///< Whether the loop can take any range where it lies.
  std::int64_t block_ = INT64_MAX;  ///< The elements that fit in its buffers.
  std::array<std::int64_t, max_operands> steps_;  ///< In bytes, for the loop.
  std::array<Slot, max_operands> slots_;
  std::int64_t size_;
  double cost_;
};

}  // namespace plait::detail
