#pragma once

// NumPy's indexing, an element at a time. It shares no code with Plait's.

#include <optional>
#include <variant>

#include "harness.h"
#include "plait/ops/indexing.h"

namespace plait::fuzzing {

/// An array in row-major order.
struct Dense {
  Ints shape;
  Ints values;

  /// It broadcasts: extra leading indices, and those on axes of length 1, are ignored.
  [[nodiscard]] std::int64_t at(const Ints& indices) const {
    std::int64_t place = 0;
    for (const auto* index = indices.data() + indices.size() - shape.size();
         const auto extent : shape) {
      place = place * extent + (extent == 1 ? 0 : *index);
      ++index;
    }
    return values.at(place);
  }
};

struct Mask : Dense {};
using Term = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Dense, Mask>;

inline std::optional<Ints> broadcast(Ints a, Ints b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a;
}

/// What `x[terms]` should be.
class Reference {
 public:
  Reference(const Dense& x, const std::vector<Term>& terms) : x_(x) {
    std::int64_t spare = std::ssize(x.shape);
    int ellipses = 0;
    for (const Term& term : terms) {
      const auto* mask = std::get_if<Mask>(&term);
      const bool ellipsis = std::holds_alternative<Ellipsis>(term);
      ellipses += static_cast<int>(ellipsis);
      copies = copies || mask != nullptr || std::holds_alternative<Dense>(term);
      if (!ellipsis && !std::holds_alternative<NewAxis>(term))
        spare -= mask ? std::ssize(mask->shape) : 1;
    }
    bad_index = spare < 0 || ellipses > 1;
    if (bad_index) return;

    std::optional<std::size_t> place;  // Of the index arrays' axes among the others.
    for (bool gap = false; const Term& term : terms) {
      const std::size_t before = picks_.size();
      for (; std::holds_alternative<Ellipsis>(term) && spare != 0; --spare) add(Slice());
      std::visit([&](const auto& each) { add(each); }, term);
      if (picks_.size() == before) {
        gap = place.has_value();
      } else if (!place || gap) {
        place = gap ? 0 : ranges_.size();
      }
    }
    for (; spare != 0; --spare) add(Slice());
    place_ = static_cast<std::int64_t>(place.value_or(0));
    for (const Range& range : ranges_) shape.push_back(range.count);
    shape.insert(shape.begin() + place_, joint_.begin(), joint_.end());
  }

  /// Needs that nothing is bad.
  [[nodiscard]] Dense elements() const {
    Dense result = {shape, {}};
    for_each_element(shape, [&](Ints at) {
      const auto first = at.begin() + place_;
      const Ints picked(first, first + std::ssize(joint_));
      at.erase(first, first + std::ssize(joint_));
      Ints source(x_.shape.size() + 1);  // The first is a place for `no_axis`.
      for (std::size_t i = 0; i < at.size(); ++i) {
        source[ranges_[i].axis + 1] = ranges_[i].start + at[i] * ranges_[i].step;
      }
      for (const Pick& pick : picks_) source[pick.axis + 1] = pick.indices.at(picked);
      result.values.push_back(x_.at(source));
    });
    return result;
  }

  /// The shape that the index arrays broadcast to.
  [[nodiscard]] const Ints& joint() const { return joint_; }

  Ints shape;
  bool copies = false;
  bool bad_index = false;    ///< `IndexError`, at the call.
  bool bad_step = false;     ///< `ValueError`, at the call.
  bool bad_element = false;  ///< `IndexError`, at the wait.

 private:
  static constexpr int no_axis = -1;
  struct Range {
    int axis;
    std::int64_t start, step, count;
  };
  struct Pick {
    int axis;
    Dense indices;
  };

  void pick(int axis, Dense indices, bool& out_of_range) {
    const std::int64_t length = axis == no_axis ? 1 : x_.shape[axis];
    for (std::int64_t& index : indices.values) {
      if (index < 0) index += length;
      out_of_range = out_of_range || index < 0 || index >= length;
    }
    const std::optional<Ints> joint = broadcast(joint_, indices.shape);
    bad_index = bad_index || !joint;
    joint_ = joint.value_or(joint_);
    picks_.push_back({axis, std::move(indices)});
  }

  void add(Ellipsis /*term*/) {}
  void add(NewAxis /*term*/) { ranges_.push_back({no_axis, 0, 0, 1}); }
  void add(std::int64_t index) { pick(axis_++, {{}, {index}}, bad_index); }
  void add(const Dense& indices) { pick(axis_++, indices, bad_element); }

  void add(const Slice& slice) {
    const std::int64_t length = x_.shape[axis_];
    const bool back = slice.step < 0;
    const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
      if (!given) return otherwise;
      if (*given < -length) return std::int64_t{back ? -1 : 0};
      if (*given >= length) return back ? length - 1 : length;
      return *given < 0 ? *given + length : *given;
    };
    const std::int64_t start = bound(slice.start, back ? length - 1 : 0);
    const Wide way = (Wide{bound(slice.stop, back ? -1 : length)} - start) * (back ? -1 : 1);
    const Wide pace = std::max<Wide>(Wide{slice.step} * (back ? -1 : 1), 1);
    const Wide count = way > 0 ? (way + pace - 1) / pace : 0;
    bad_step = bad_step || slice.step == 0;
    ranges_.push_back({axis_++, start, slice.step, static_cast<std::int64_t>(count)});
  }

  // As the arrays of the indices of its marks, one for each axis.
  void add(const Mask& mask) {
    const auto rank = static_cast<int>(mask.shape.size());
    bad_index = bad_index ||
                !std::equal(mask.shape.begin(), mask.shape.end(), x_.shape.begin() + axis_,
                            [](auto given, auto extent) { return given == extent || given == 0; });
    for (int axis = rank == 0 ? no_axis : 0; axis < rank; ++axis) {
      Ints marks;
      for_each_element(mask.shape, [&](const Ints& at) {
        if (mask.at(at) != 0) marks.push_back(rank == 0 ? 0 : at[axis]);
      });
      pick(rank == 0 ? no_axis : axis_++, {{std::ssize(marks)}, marks}, bad_index);
    }
  }

  const Dense& x_;
  int axis_ = 0;
  std::vector<Range> ranges_;
  std::vector<Pick> picks_;
  Ints joint_;
  std::int64_t place_ = 0;
};

}  // namespace plait::fuzzing
