#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>

#include "cpu/map_kernel.h"
#include "cpu/reducer.h"
#include "plait/engine/detail/recycler.h"
#include "plait/ops/detail/launch.h"

namespace plait::detail {

/// An operator that has yet to run. It has no handle to its arrays. Its first operand is its
/// result.
struct Step {
  /// An array as the step sees it, broadcast to the step's shape.
  struct View {
    [[nodiscard]] bool same_elements(const View& other) const noexcept {
      return place.memory == other.place.memory && place.byte_offset == other.place.byte_offset &&
             strides == other.strides && item_size == other.item_size;
    }
    /// Whether a map that writes `target` could change an element of this before reading it.
    [[nodiscard]] bool may_clash(const View& target) const noexcept {
      return place.memory == target.place.memory
                 ? !same_elements(target)
                 : place.memory->foreign() && target.place.memory->foreign();
    }

    Place place;
    Shape strides;  ///< In bytes. They are 0 on an axis of length 1.
    std::int64_t item_size;
    std::uint32_t buffer;  ///< Its number in the plan.
  };
  /// A byte range of a buffer.
  struct Footprint {
    std::int64_t begin, end;
  };

  /// `arrays` are the call's operands, and broadcast to `extents`.
  template <class AnyKernel>
  Step(const Launch& call, std::span<const Operand> arrays, Shape extents, AnyKernel&& work)
      : kernel(std::forward<AnyKernel>(work)), shape(std::move(extents)) {
    describe(call, arrays);
  }

  static void* operator new(std::size_t) { return Recycler<sizeof(Step)>::take(); }
  static void operator delete(void* memory) { Recycler<sizeof(Step)>::give(memory); }

  [[nodiscard]] std::span<const View> operands() const noexcept { return {views.data(), count}; }
  [[nodiscard]] std::span<const View> inputs() const noexcept { return operands().subspan(1); }
  [[nodiscard]] const View& result() const noexcept { return views[0]; }
  [[nodiscard]] AccessList access_list() const noexcept { return std::span(accesses).first(count); }
  /// Whether it can only run as a whole, being neither a map nor a reduction.
  [[nodiscard]] bool is_opaque() const noexcept { return std::holds_alternative<Kernel>(kernel); }
  /// What a view touches while the indices on the first `depth` axes are 0.
  [[nodiscard]] Footprint first_row(const View& view, std::size_t depth) const noexcept;

  /// `data` has the first element of each operand.
  void run(Context& context, std::byte* const* data) const;
  /// If `next` merely copies this step's result, which nothing else may need, this step writes to
  /// the copy's target instead. Returns whether it has taken the place of `next`.
  [[nodiscard]] bool absorb(const Step& next);

  const char* name = nullptr;
  const char* absorbed = nullptr;  ///< The name of the step whose place it has taken.
  std::variant<MapKernel, Reducer, Kernel> kernel;
  Shape shape;  ///< Of a map's result, or of a reduction's input. An opaque step has none.
  std::int64_t size = 0;  ///< Of its largest operand.
  std::int64_t results = 0;
  double cost = 0;           ///< Roughly, in nanoseconds for each of `size` elements.
  bool first_write = false;  ///< Whether nothing has written its result's buffer before.
  bool fresh = false;        ///< Whether it also writes all of that, in row-major order.
  bool dead = false;  ///< Whether it is a first write to a buffer that the program has dropped.
  std::size_t count = 0;
  std::array<View, Launch::max_operands> views = {};
  std::array<Access, Launch::max_operands> accesses = {};

 private:
  void describe(const Launch& call, std::span<const Operand> arrays);
};

}  // namespace plait::detail
