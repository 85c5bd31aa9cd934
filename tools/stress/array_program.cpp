#include "array_program.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <thread>

#include "checks.h"
#include "plait/ops/detail/cast.h"
#include "plait/plait.h"

namespace plait::stress {
namespace {

using detail::Elementwise;
using detail::Reduction;

class OperatorProgram {
 public:
  OperatorProgram(Engine& engine, std::uint64_t seed, ArrayFeatures features)
      : engine_(engine), random_(seed), features_(features) {
    const std::int64_t scale = sanitized ? 1 : 2;
    shape_ = random_.pick<Shape>({{5, 7},
                                  {20'000 * scale},
                                  {140'000},
                                  {130, 130 * scale},
                                  {600, 33 * scale},
                                  {6'000 * scale, 3},
                                  {9, 2'100 * scale},
                                  {2, 70'000},
                                  {26, 26, 26 * scale},
                                  {1, 300, 2, 40},
                                  {330 * scale, 70},
                                  {130, 5, 40}});
    for (int i = 0; i != array_count; ++i) {
      arrays_.at(i) = new_array();
      retile(i);
    }
  }

  std::vector<std::string> play() && {
    for (int i = 0; i != 30; ++i) {
      const auto statement = [&] { attempt([&] { act(); }); };
      if (leases_.empty() && random_.one_in(16)) {
        std::thread([&] { statement(), leases_.clear(); }).join();  // A lease is its thread's.
      } else {
        statement();
      }
    }
    leases_.clear();
    export_ = nullptr;
    for (const Array& array : arrays_) {
      attempt([&] { look_at(array); });
      attempt([&] { engine_.wait(array); });  // Bodies count their writes as they run.
      seen_.push_back("version " + std::to_string(static_cast<const Var&>(array).version()));
    }
    return std::move(seen_);
  }

 private:
  static constexpr int array_count = 5;

  void attempt(detail::FunctionRef<void()> work) {
    try {
      work();
    } catch (const OpError& failure) {
      seen_.push_back(failure.operation() + " failed");
    } catch (const Error& error) {  // What a deadlock's message goes on to name may differ.
      seen_.emplace_back(std::string_view(error.what()).substr(0, 24));
    }
  }

  void look_at(const Array& x) {
    const detail::ReadingTurn turn(x, "look");
    std::string bytes(detail::byte_size(x), ' ');
    detail::gather(bytes.data(), x.dtype(), x);
    seen_.push_back(std::to_string(std::hash<std::string>()(bytes)));
  }

  Array& any_array() { return arrays_.at(random_.below(array_count)); }
  int any_axis() { return random_.below(static_cast<int>(shape_.size())); }
  DType any_dtype() {
    using enum DType;
    return random_.pick(
        {float32, float32, float32, float64, float64, int64, int32, int16, uint8, float16, bool_});
  }

  Array new_array() {
    const Array x = Rng(random_(), engine_).uniform(shape_, {.low = -4, .high = 9});
    return astype(random_.one_in(4) ? sqrt(x) : x, any_dtype());  // With NaNs.
  }

  /// Ends a tiling, and mostly starts another.
  void retile(int index) {
    const Array x = random_.one_in(5) ? flip(arrays_.at(index)) : arrays_.at(index);
    Shape shape = shape_;
    for (std::int64_t& extent : shape) extent = extent / (1 + random_.below(5)) + 1;
    tilings_.at(index) = {};
    try {
      if (!random_.one_in(4) && features_.tiles) tilings_.at(index) = tiles(x, shape);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a slice, or tiled by another name.
    }
  }

  /// A view of `x` with the given shape, or one that broadcasts to it.
  Array view(Array x, const Shape& shape, bool may_broadcast) {
    if (random_.one_in(12)) x = flip(x, any_axis());
    if (const int a = any_axis(), b = any_axis(); shape_[a] == shape_[b] && random_.one_in(6))
      x = swapaxes(x, a, b);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const std::int64_t length = may_broadcast && random_.one_in(10) ? 1 : shape[axis];
      const std::int64_t step = 2 * length <= x.shape()[axis] + 1 && random_.one_in(2) ? 2 : 1;
      const std::int64_t room = x.shape()[axis] - (length - 1) * step;
      const std::int64_t start = random_.below(static_cast<int>(std::min<std::int64_t>(room, 3)));
      if (room > 0) x = slice(x, {start, start + (length - 1) * step + 1, step}, axis);
    }
    return x;
  }

  Shape part_of_shape() {
    Shape shape = shape_;
    for (std::int64_t& extent : shape)
      extent = std::max<std::int64_t>(random_.pick({extent, extent, extent - 2, extent / 2}), 1);
    return shape;
  }

  Array reduced(const Array& x, bool keepdims) {
    using enum Reduction;
    const Reduction id = random_.pick({sum, sum, mean, max, min, prod, argmax, any});
    return detail::reduce(id, x, random_.pick<Axes>({{}, -1, -1, 0, any_axis()}), {keepdims});
  }

  /// Into `out`, if not null.
  Array mapped(const Shape& shape, int depth, const Array* out) {
    using enum Elementwise;
    const auto& table = detail::elementwise_table;
    const detail::ElementwiseInfo& op = table.at(
        random_.one_in(3) ? random_.below(static_cast<int>(table.size()))
                          : static_cast<int>(random_.pick({add, subtract, multiply, maximum})));
    if (op.id == pow && !features_.obstacles) return mapped(shape, depth, out);
    std::array<Array, 3> arrays;
    std::array<ArrayOrScalar, 3> inputs = {0, 0, 0};
    for (int k = 0; k < op.arity; ++k) {
      if (k != 0 && random_.one_in(3)) {
        inputs.at(k) = random_.pick<Scalar>({2, 3, -1, 7, 0.5, -1.5});
      } else {
        inputs.at(k) = arrays.at(k) =
            k == 0 && out != nullptr && random_.one_in(2) ? *out : expression(shape, depth - 1);
      }
    }
    count_operations(1);
    if (out == nullptr) return detail::map(op.id, std::span(inputs).first(op.arity));
    detail::map(op.id, std::span(inputs).first(op.arity), *out);
    return *out;
  }

  Array expression(const Shape& shape, int depth) {
    if (depth <= 0 || random_.one_in(8)) return view(any_array(), shape, true);
    switch (random_.below(12)) {
      case 0:
        return astype(expression(shape, depth - 1), any_dtype());
      case 1:
        return reduced(expression(shape, depth - 1), true);
      case 2: {  // A result that is used twice, as in a softmax.
        const Array twice = expression(shape, depth - 1);
        return maximum(twice, reduced(twice, true)) * twice;
      }
      case 3:  // Part of a temporary.
        return view(broadcast_to(expression(shape_, depth - 1), shape_), shape, true);
      case 4: {  // A temporary that is changed in part.
        const Array changed = full(shape, 1.5, DType::float64, engine_);
        const Array half = slice(changed, {shape[0] / 2});
        (void)mapped(half.shape(), depth - 1, &half);
        return changed;
      }
      default:
        return mapped(shape, depth, nullptr);
    }
  }

  /// A view that starts a few elements in on each axis, and ends as near the end.
  Array shifted(Array x, std::int64_t margin) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const std::int64_t length = x.shape()[axis] - 2 * margin;
      const std::int64_t start = random_.below(static_cast<int>(2 * margin + 1));
      if (length > 0) x = slice(x, {start, start + length}, axis);
    }
    return x;
  }

  /// Sets an edge of `x` from a number, from a line near it, or from the opposite edge.
  void set_boundary(const Array& x) {
    const int axis = any_axis();
    const std::int64_t last = x.shape()[axis] - 1;
    const auto line = [&](std::int64_t i) { return slice(x, {i, i + 1}, axis); };
    const bool low = random_.one_in(2);
    const Array edge = line(low ? 0 : last);
    const Array inner =
        line(std::max<std::int64_t>(low != random_.one_in(12) ? 1 : last - 1, 0) % (last + 1));
    if (random_.one_in(4)) return assign(edge, 1);
    assign(edge, random_.one_in(3) ? inner * 0.5 + edge : inner);
  }

  /// Steps of a stencil: between two arrays, in place, from a copy, or into new arrays.
  void time_loop() {
    Array from = any_array();
    Array to = any_array();
    const std::int64_t margin = random_.pick({1, 1, 2});
    const int style = random_.below(4);
    for (int i = 2 + random_.below(sanitized ? 4 : 10); i != 0; --i) {
      const Array old = style == 2 ? copy(from) : from;
      Array sum = shifted(old, margin) * 0.25;
      for (int terms = random_.below(4); terms != 0; --terms)
        sum = sum + shifted(random_.one_in(6) ? any_array() : old, margin) * 0.25;
      if (random_.one_in(10)) sum = sum - reduced(sum, true) * 1e-9;
      if (style == 3) to = copy(old);
      const Array& target = style == 1 || style == 2 ? from : to;
      assign(shifted(target, margin), sum);
      sum = {};
      for (int edges = random_.below(4); edges != 0; --edges) set_boundary(target);
      if (&target == &to) std::swap(from, to);
      count_operations(8);
    }
    look_at(from);
  }

  /// More operators than a tape holds, on a part of an array, with results that are kept a while.
  void long_tape() {
    Array x = any_array();
    assign(x, x + 0);  // The small operators then wait for this.
    x = slice(x, {0, 1});
    for (int axis = 1; axis < x.rank(); ++axis) x = slice(x, {0, 40}, axis);
    std::array<Array, 4> kept = {x, x, x, x};
    for (int i = 0; i != 1500; ++i) {
      kept.at(random_.below(4)) = maximum(kept.at(random_.below(4)), x) * 0.5;
      if (!random_.one_in(3)) assign(x, kept.at(random_.below(4)));
    }
    count_operations(4000);
    look_at(kept[0]);
  }

  void act() {
    if (random_.one_in(12)) return time_loop();
    if (random_.one_in(400)) return long_tape();
    const int depth = random_.pick({1, 2, 3, 4, 6});
    switch (random_.below(16)) {
      case 0:
        return look_at(reduced(expression(part_of_shape(), depth), false));
      case 1:
        return look_at(view(any_array(), part_of_shape(), true));
      case 2:
      case 10:
      case 11:
        return disturb();
      case 3:
        return retile(random_.below(array_count));
      case 4:
      case 5: {
        const Array value = expression(shape_, depth);
        const int index = random_.below(array_count);
        arrays_.at(index) = value.shape() == shape_ ? value : copy(broadcast_to(value, shape_));
        return retile(index);
      }
      case 6:
      case 7:
      case 8: {
        const Array target = view(any_array(), part_of_shape(), false);
        return void(mapped(target.shape(), depth, &target));
      }
      case 9:
        return void(expression(shape_, depth));
      default: {
        const Array target = view(any_array(), random_.one_in(2) ? shape_ : part_of_shape(), false);
        return assign(target, expression(target.shape(), depth));
      }
    }
  }

  /// What else a program does with its arrays.
  void disturb() {
    const Array x = random_.one_in(2) ? any_array() : view(any_array(), part_of_shape(), false);
    switch (random_.pick({0, 1, 1, 2, 2, 3, 3, 4, 5, 5})) {
      case 0:
        if (!features_.obstacles) return;
        count_faults(1);
        return engine_.push({writes(x)}, [] { throw Injected(); },
                            {.name = "fault " + std::to_string(random_())});
      case 1:
        return assign(x, 1);  // It heals.
      case 2:
        if (export_) return;  // A body would race with the export's holder.
        if (random_.one_in(3)) return engine_.push({commutes(x)}, [] {});
        return engine_.push({writes(x)}, [x] { assign(x, flip(x)); });
      case 3:
        leases_.push_back(engine_.acquire({random_.one_in(2) ? reads(x) : writes(x)}));
        if (!features_.obstacles) leases_.clear();
        return;
      case 4:
        export_.reset(to_dlpack(any_array(), {.read_only = random_.one_in(2)}));
        return;
      default:
        leases_.clear();
        if (export_ && (export_->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0)
          *static_cast<std::byte*>(export_->dl_tensor.data) ^= std::byte{1};
        export_ = nullptr;
    }
  }

  struct Deleter {
    void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
  };

  Engine& engine_;
  Random random_;
  ArrayFeatures features_;
  Shape shape_;
  std::array<Array, array_count> arrays_;
  std::array<Tiles, array_count> tilings_;
  std::unique_ptr<DLManagedTensorVersioned, Deleter> export_;
  std::vector<Lease> leases_;
  std::vector<std::string> seen_;
};

}  // namespace

std::vector<std::string> play_array_program(Engine& engine, std::uint64_t seed,
                                            ArrayFeatures features) {
  return OperatorProgram(engine, seed, features).play();
}

void require_same(const std::vector<std::string>& found, const std::vector<std::string>& expected) {
  const auto [ours, right] = std::ranges::mismatch(found, expected);
  if (ours == found.end() && right == expected.end()) return;
  fail("look " + std::to_string(ours - found.begin()) + " of a program gave \"" +
       (ours == found.end() ? "" : *ours) + "\", not \"" + (right == expected.end() ? "" : *right) +
       '"');
}

}  // namespace plait::stress
