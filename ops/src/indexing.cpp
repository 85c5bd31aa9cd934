// Integers and slices only change the layout. Unless rows.h has a quicker way, index arrays and
// masks are turned into one array of byte offsets, which a gather or a scatter follows.

#include "plait/ops/indexing.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "cuda/operators.h"
#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"
#include "portable/convert.h"
#include "portable/dtypes.h"
#include "src/rows.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Extents;
using detail::fail;
using detail::Strided;
using detail::Walk;

// Who asked, for errors.
struct Caller {
  const char* name;
  std::source_location site;
  bool checks_now = false;  // Whether it waits for index arrays, to throw their errors itself.
};

void require_integers(const Array& indices, const char* name) {
  detail::require_handle(indices, name);
  if (!detail::is_integer(indices.dtype())) {
    fail<TypeError>(name, "indices must be integers, not ", indices.dtype());
  }
}

// What one index array or mask chooses.
struct Pick {
  Array offsets;         // In bytes. A mask's are known at once.
  Array positions = {};  // Otherwise they are still to be made from these, as packed int64.
  int axis = 0;
};

Pick index_pick(const Array& x, int axis, const Array& indices, const char* name) {
  require_integers(indices, name);
  Array offsets =
      ArrayMaker::fresh(indices.shape(), DType::int64, detail::placement_of(x, name), name);
  // A uint64 past the range of int64 must not wrap into a valid index.
  const Array clipped = indices.dtype() == DType::uint64 ? minimum(indices, INT64_MAX) : indices;
  return {std::move(offsets), detail::packed(clipped, DType::int64, name), axis};
}

// Pushes the operation that checks the positions and sets the offsets. It is skipped if `after` has
// failed.
void push_offsets(const Array& x, const Pick& pick, const Array& after, const Caller& caller) {
  const detail::IndexedAxis axis = {caller.name, pick.axis, x.shape()[pick.axis],
                                    x.strides()[pick.axis] * item_size(x.dtype())};
  if (!x.device().is_cpu()) {
    return detail::cuda::find_offsets(pick.offsets, pick.positions, after, axis, caller.site);
  }
  const auto kernel = [count = pick.offsets.size(), axis](std::byte* const* data) {
    const auto* from = reinterpret_cast<const std::int64_t*>(data[1]);
    std::transform(from, from + count, reinterpret_cast<std::int64_t*>(data[0]),
                   [=](std::int64_t index) { return axis.checked_offset_of(index); });
  };
  if (caller.checks_now) {
    const detail::ReadingTurn turn(pick.positions, caller.name, caller.site);
    return kernel(
        std::array{detail::first_element(pick.offsets), detail::first_element(pick.positions)}
            .data());
  }
  detail::launch(
      caller.name,
      {detail::output(pick.offsets), detail::input(pick.positions), detail::input(after)},
      [kernel](Context&, std::byte* const* data) { kernel(data); },
      {.site = caller.site, .cost = 1});
}

// The byte offsets of the elements that `mask` marks on the axes of `x` from `axis`.
Array mask_offsets(const Array& x, int axis, const Array& mask, const char* name) {
  const Shape covered = Extents(x.shape()).subspan(axis, mask.shape().size());
  const auto fits = [](std::int64_t given, std::int64_t extent) {
    return given == extent || given == 0;
  };
  if (!std::ranges::equal(mask.shape(), covered, fits)) {
    fail<IndexError>(name, "the mask has shape ", mask.shape(), ", but the axes from ", axis,
                     " have shape ", covered);
  }
  const detail::MaskBits bits = detail::bits_of(mask, name);
  Array offsets = ArrayMaker::fresh({bits.count()}, DType::int64, detail::engine_of(x, name), name);
  auto* next = reinterpret_cast<std::int64_t*>(detail::first_element(offsets));
  const Strided layout(covered, Extents(x.strides()).subspan(axis, covered.size()),
                       item_size(x.dtype()));
  const Walk walk(covered, {Strided(), layout});
  const std::int64_t step = walk.run_step(1);
  std::int64_t run_end = 0;
  std::int64_t origin = 0;  // Where position 0 would lie, if the present run reached back to it.
  bits.for_each([&](std::int64_t position) {
    if (position >= run_end) {
      run_end = (position / walk.run_length() + 1) * walk.run_length();
      origin = walk.offset_at(1, position) - position * step;
    }
    *next++ = origin + position * step;
  });
  return offsets.to(x.device());
}

// Copies between operand 0 and operand 1 at the offsets in operand 2: out of 1, or into it.
template <std::int64_t size, bool scatter>
void move(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
  const auto copy = [](std::byte* plain, std::byte* indexed, std::int64_t bytes) {
    std::memcpy(scatter ? indexed : plain, scatter ? plain : indexed,
                static_cast<std::size_t>(bytes));
  };
  const auto [plain, indexed, offsets] = std::array{data[0], data[1], data[2]};
  const auto [plain_step, indexed_step, offset_step] = std::array{steps[0], steps[1], steps[2]};
  if (offset_step == 0 && plain_step == size && indexed_step == size) {
    return copy(plain, indexed + detail::load<std::int64_t>(offsets), count * size);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const auto offset = detail::load<std::int64_t>(offsets + i * offset_step);
    copy(plain + i * plain_step, indexed + i * indexed_step + offset, size);
  }
}

template <bool scatter>
detail::Loop move_loop(DType dtype) {
  constexpr std::array loops = {move<1, scatter>, move<2, scatter>, move<4, scatter>,
                                move<8, scatter>, move<16, scatter>};
  return loops.at(std::countr_zero(static_cast<std::uint64_t>(item_size(dtype))));
}

// What a list of indices chooses from an array.
class Selection {
 public:
  Selection(const Array& x, const std::vector<Index>& indices, const Caller& caller)
      : x_(x), caller_(caller) {
    detail::require_handle(x, caller.name);
    const int untouched = untouched_axes(indices);
    // The axes of the index arrays go where those stand, or first if something stands between them.
    // Beside an array, an integer counts as one.
    int groups = 0;
    bool in_group = false;
    for (const auto& index : indices | std::views::transform(detail::choice_of)) {
      const bool picks =
          std::holds_alternative<Array>(index) || std::holds_alternative<std::int64_t>(index);
      if (picks && !in_group) {
        place_ = groups == 0 ? shape_.size() : 0;
        ++groups;
      }
      in_group = picks;
      if (std::holds_alternative<Ellipsis>(index)) keep(untouched);
      std::visit([&](const auto& each) { apply(each); }, index);
    }
    keep(x.rank() - axis_);
    if (!picks_.empty()) {
      offsets_ = picks_.size() == 1
                     ? picks_[0].offsets
                     : ArrayMaker::fresh(joint_, DType::int64, detail::placement_of(x, caller.name),
                                         caller.name);
      index_strides_ = spliced(zeros(shape_.size()), offsets_.strides());
      strides_ = spliced(strides_, zeros(offsets_.shape().size()));
      shape_ = spliced(shape_, offsets_.shape());
    }
    detail::checked_size(shape_, x.dtype(), caller.name);
  }

  [[nodiscard]] Array read() const {
    if (!offsets_.valid()) return view();
    Array result =
        ArrayMaker::fresh(shape_, x_.dtype(), detail::placement_of(x_, caller_.name), caller_.name);
    fill_offsets();
    Walk plan(shape_, {result, indexed(), offsets()});
    if (!x_.device().is_cpu()) {
      detail::cuda::gather(caller_.name, result, x_, offsets_, plan, start(), caller_.site);
      return result;
    }
    detail::launch(caller_.name,
                   {detail::output(result), detail::input(x_), detail::input(offsets_)},
                   [walk = std::move(plan), start = start(), loop = move_loop<false>(x_.dtype())](
                       Context& context, std::byte* const* data) {
                     walk.run(context, std::array{data[0], data[1] + start, data[2]}.data(), loop);
                   },
                   {.site = caller_.site, .cost = 2});
    return result;
  }

  void write(Array source) const {
    if (!offsets_.valid()) return assign(view(), source);
    (void)detail::host_engine_of(x_, "assign with index arrays");
    source = detail::fitted(source, shape_, caller_.name);
    if (source.dtype() != x_.dtype() || detail::may_overlap(source, x_))
      source = astype(source, x_.dtype());
    fill_offsets();
    // In row-major order and on one thread, so that the last of repeated indices wins.
    detail::launch(caller_.name,
                   {detail::updated(x_), detail::input(source), detail::input(offsets_)},
                   [walk = Walk(shape_, {Strided(), source, indexed(), offsets()}), start = start(),
                    loop = move_loop<true>(x_.dtype())](Context&, std::byte* const* data) {
                     walk.run(std::array{data[0], data[1], data[0] + start, data[2]}.data(),
                              [&](std::byte* const* at, const std::int64_t* steps,
                                  std::int64_t count) { loop(at + 1, steps + 1, count); });
                   },
                   {.site = caller_.site, .cost = 2});
  }

 private:
  static Shape zeros(std::size_t count) {
    Shape shape;
    while (shape.size() < count) shape.push_back(0);
    return shape;
  }

  [[nodiscard]] int untouched_axes(const std::vector<Index>& indices) const {
    std::int64_t taken = 0;
    int ellipses = 0;
    for (const auto& index : indices | std::views::transform(detail::choice_of)) {
      if (std::holds_alternative<Ellipsis>(index)) {
        if (++ellipses > 1) fail<IndexError>(caller_.name, "there may be only one ellipsis");
      } else if (!std::holds_alternative<NewAxis>(index)) {
        const auto* array = std::get_if<Array>(&index);
        taken += array && array->dtype() == DType::bool_ ? array->rank() : 1;
      }
    }
    if (taken > x_.rank()) {
      fail<IndexError>(caller_.name, "the indices take ", taken, " axes, but the shape is ",
                       x_.shape());
    }
    return x_.rank() - static_cast<int>(taken);
  }

  void add_axis(std::int64_t extent, std::int64_t stride) {
    shape_.push_back(extent);
    strides_.push_back(stride);
  }

  void keep(int count) {
    for (; count > 0; --count, ++axis_) add_axis(x_.shape()[axis_], x_.strides()[axis_]);
  }

  void apply(Ellipsis /*index*/) {}
  void apply(NewAxis /*index*/) { add_axis(1, 0); }

  void apply(std::int64_t index) {
    shift_ += detail::IndexedAxis{caller_.name, axis_, x_.shape()[axis_], x_.strides()[axis_]}
                  .checked_offset_of(index);
    ++axis_;
  }

  void apply(const Slice& range) {
    const auto [start, length, step] = detail::resolve(range, x_.shape()[axis_]);
    shift_ += start * x_.strides()[axis_];
    add_axis(length, x_.strides()[axis_] * step);
    ++axis_;
  }

  void apply(const Array& index) {
    const bool is_mask = index.dtype() == DType::bool_;
    picks_.push_back(is_mask ? Pick{mask_offsets(x_, axis_, index, caller_.name)}
                             : index_pick(x_, axis_, index, caller_.name));
    axis_ += is_mask ? index.rank() : 1;
    const Shape& more = picks_.back().offsets.shape();
    std::optional<Shape> joint = detail::joint_shape(joint_, more);
    if (!joint) {
      fail<IndexError>(caller_.name, "index arrays of shapes ", joint_, " and ", more,
                       " do not broadcast together");
    }
    joint_ = std::move(*joint);
  }

  // An element out of range must fail only the result, and only once, or `wait_all` would report a
  // failure that the caller could not have waited for. So this comes after all that may refuse the
  // call, and each check follows the last.
  void fill_offsets() const {
    const Array* last = nullptr;
    for (const Pick& pick : picks_) {
      if (!pick.positions.valid()) continue;
      push_offsets(x_, pick, last != nullptr ? *last : pick.positions, caller_);
      last = &pick.offsets;
    }
    for (std::size_t i = 1; i < picks_.size(); ++i) {
      add(i == 1 ? picks_[0].offsets : offsets_, picks_[i].offsets, offsets_);
    }
  }

  [[nodiscard]] Shape spliced(Extents outer, Extents inner) const {
    Shape result = outer.first(place_);
    result.append(inner);
    result.append(outer.subspan(place_));
    return result;
  }

  [[nodiscard]] Array view() const {
    return ArrayMaker::view(x_, shape_, strides_, x_.offset() + shift_);
  }
  [[nodiscard]] std::int64_t start() const { return shift_ * item_size(x_.dtype()); }
  [[nodiscard]] Strided indexed() const { return {shape_, strides_, item_size(x_.dtype())}; }
  [[nodiscard]] Strided offsets() const {
    return {shape_, index_strides_, item_size(DType::int64)};
  }

  const Array& x_;
  Caller caller_;
  int axis_ = 0;  // The next one of `x_` to be indexed.
  // The selection's layout in `x_`. It stands still on the axes of `offsets_`, and they on the
  // rest.
  Shape shape_;
  Shape strides_;
  std::int64_t shift_ = 0;
  std::vector<Pick> picks_;
  Shape joint_;    // The shape that the picks' offsets broadcast to.
  Array offsets_;  // The sum of the picks' offsets.
  Shape index_strides_;
  std::size_t place_ = 0;
};

// Null unless the only index is an array.
const Array* lone_array(const std::vector<Index>& indices) {
  return indices.size() == 1 ? std::get_if<Array>(&detail::choice_of(indices[0])) : nullptr;
}

Array index_for(const Caller& caller, const Array& x, const std::vector<Index>& indices) {
  if (const Array* const only = lone_array(indices)) {
    std::optional<Array> rows = detail::read_marked(x, *only, caller.name);
    if (!rows && caller.checks_now) rows = detail::read_listed(x, *only, caller.name);
    if (rows) return std::move(*rows);
  }
  return Selection(x, indices, caller).read();
}

void assign_for(const Caller& caller, const Array& target, const std::vector<Index>& indices,
                ArrayOrScalar source) {
  Engine& engine = detail::engine_of(target, "assign");
  detail::require_writable(target, "assign");
  const auto is_array = [](const Index& index) {
    return std::holds_alternative<Array>(detail::choice_of(index));
  };
  if (!source.array() && std::ranges::none_of(indices, is_array)) {
    detail::require_fit(source.scalar(), target.dtype(), "assign");
    return assign(Selection(target, indices, caller).read(), source.scalar());
  }
  if (const Array* const only = lone_array(indices); only != nullptr && source.array()) {
    if (detail::write_marked(target, *only, *source.array(), caller.name)) return;
    if (caller.checks_now && detail::write_listed(target, *only, *source.array(), caller.name))
      return;
  }
  Array values = source.array() ? *source.array() : empty({}, target.dtype(), engine);
  if (!source.array())
    detail::store(source.scalar(), detail::first_element(values), target.dtype(), "assign");
  Selection(target, indices, caller).write(source.array() ? values : values.to(target.device()));
}

}  // namespace

const detail::IndexChoice& detail::choice_of(const Index& index) noexcept { return index.choice_; }

Array index(const Array& x, const std::vector<Index>& indices, std::source_location site) {
  return index_for({"index", site}, x, indices);
}

void assign(const Array& target, const std::vector<Index>& indices, ArrayOrScalar source,
            std::source_location site) {
  assign_for({"assign", site}, target, indices, source);
}

Array detail::index_checked(const Array& x, const std::vector<Index>& indices) {
  return index_for({"index", {}, true}, x, indices);
}

void detail::assign_checked(const Array& target, const std::vector<Index>& indices,
                            ArrayOrScalar source) {
  assign_for({"assign", {}, true}, target, indices, source);
}

Array take(const Array& x, const Array& indices, std::optional<int> axis,
           std::source_location site) {
  detail::require_handle(x, "take");
  require_integers(indices, "take");
  const Array source = axis ? x : reshape(x, {x.size()});
  std::vector<Index> list(detail::checked_axis(axis.value_or(0), source.rank(), "take"), Slice());
  list.emplace_back(indices);
  return Selection(source, list, {"take", site}).read();
}

}  // namespace plait
