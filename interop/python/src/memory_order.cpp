#include "memory_order.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <optional>

namespace plait::python {
namespace {

using Inputs = std::span<const ArrayOrScalar>;

bool leading_axes_are_row_major(const Array& x, int count) noexcept {
  std::int64_t outer = INT64_MAX;
  for (int axis = 0; axis < count; ++axis) {
    if (x.shape()[axis] == 1) continue;
    const std::int64_t step = std::abs(x.strides()[axis]);
    if (step > outer) return false;
    outer = step;
  }
  return true;
}

// The distance between an input's elements on an axis of a result with `rank` axes, or 0 where the
// input is broadcast.
std::int64_t step_on(const ArrayOrScalar& input, int axis, int rank) {
  const Array* const x = input.array();
  if (x == nullptr) return 0;
  const int own = axis - (rank - x->rank());
  return own < 0 || x->shape()[own] == 1 ? 0 : std::abs(x->strides()[own]);
}

// Whether `axis` lies inside `other` in every input that steps along both. Unset if none does.
std::optional<bool> lies_inside(Inputs inputs, int axis, int other, int rank) {
  std::optional<bool> inside;
  for (const ArrayOrScalar& input : inputs) {
    const std::int64_t step = step_on(input, axis, rank);
    const std::int64_t other_step = step_on(input, other, rank);
    if (step == 0 || other_step == 0) continue;
    if (step >= other_step) return false;
    inside = true;
  }
  return inside;
}

std::vector<int> own_order(int rank) {
  std::vector<int> order(static_cast<std::size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

bool is_row_major(const Array& x) noexcept {
  return x.contiguous() || leading_axes_are_row_major(x, x.rank());
}

bool has_row_major_batch(const Array& x) noexcept {
  return leading_axes_are_row_major(x, x.rank() - 2);
}

std::vector<int> iteration_order(Inputs inputs) {
  int rank = 0;
  bool all_row_major = true;
  for (const ArrayOrScalar& input : inputs) {
    if (input.array() == nullptr) continue;
    rank = std::max(rank, input.array()->rank());
    all_row_major = all_row_major && is_row_major(*input.array());
  }
  if (all_row_major) return {};

  // Inputs may disagree, so this is no strict order, and only NumPy's way of sorting gives NumPy's
  // result: from the last axis to the first, each moves inwards until an input objects.
  std::vector<int> order = own_order(rank);
  for (int axis = rank - 2; axis >= 0; --axis) {
    int place = axis;
    for (int further = axis + 1; further < rank; ++further) {
      const std::optional<bool> inside = lies_inside(inputs, axis, order[further], rank);
      if (inside == false) break;
      if (inside == true) place = further;
    }
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.begin() + place + 1);
  }
  if (std::ranges::is_sorted(order)) return {};
  return order;
}

Array unpermuted(const Array& x, const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int>(i);
  return permute_dims(x, inverse);
}

Array in_order_of(const Array& x, detail::FunctionRef<Array(const Array&)> make) {
  if (is_row_major(x)) return make(x);
  std::vector<int> order = own_order(x.rank());
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return std::abs(x.strides()[axis]); });
  return unpermuted(make(permute_dims(x, order)), order);
}

}  // namespace plait::python
