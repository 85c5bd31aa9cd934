// Which steps share a pass.

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "fusion/pass.h"

namespace plait::detail {
namespace {

// A slab of wider rows would not stay in the second cache.
constexpr std::int64_t widest_row = 1 << 16;
static_assert(widest_row <= Reducer::most_without_context);

bool fits_in_rows(const Shape& shape, std::size_t depth, std::int64_t largest) {
  const std::int64_t rows = rows_of(shape, depth);
  return rows > 1 && largest / rows <= widest_row;
}

// How many leading axes it keeps.
std::size_t own_depth(const Step& step) {
  std::size_t depth = 0;
  while (depth < step.shape.size() && (step.shape[depth] == 1 || step.result().strides[depth] != 0))
    ++depth;
  return depth;
}

// The bytes [first, second) of the buffer hold what the view's first row touches.
std::pair<std::int64_t, std::int64_t> first_row(const Step& step, const Step::View& view,
                                                std::size_t depth) {
  std::pair range(view.place.byte_offset, view.place.byte_offset + view.item_size);
  for (std::size_t axis = depth; axis < step.shape.size(); ++axis) {
    const std::int64_t reach = (step.shape[axis] - 1) * view.strides[axis];
    (reach < 0 ? range.first : range.second) += reach;
  }
  return range;
}

// Whether no row of one view of a buffer touches another row of the other.
bool rows_are_apart(const Step& a, const Step::View& a_view, const Step& b,
                    const Step::View& b_view, std::size_t depth) {
  const auto [a_low, a_high] = first_row(a, a_view, depth);
  const auto [b_low, b_high] = first_row(b, b_view, depth);
  std::int64_t span = std::max(a_high, b_high) - std::min(a_low, b_low);
  for (std::size_t axis = depth; axis-- > 0;) {
    if (a.shape[axis] == 1) continue;
    const std::int64_t stride = a_view.strides[axis];
    if (stride != b_view.strides[axis] || std::abs(stride) < span) return false;
    span += (a.shape[axis] - 1) * std::abs(stride);
  }
  return true;
}

// The most shared axes, up to `depth`, with which the rows of two steps are independent.
std::size_t independent_depth(const Step& a, const Step& b, std::size_t depth) {
  for (const auto& [writer, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const Step::View& view : other->operands()) {
      if (view.buffer != writer->result().buffer) continue;
      while (depth != 0 && !rows_are_apart(*writer, writer->result(), *other, view, depth)) --depth;
    }
  }
  return depth;
}

// Unset unless it is a reduction that must be fed, and can be.
std::optional<Reducer::Cuts> cuts_of(const Step& step) {
  const Reducer* const reducer = std::get_if<Reducer>(&step.kernel);
  if (reducer == nullptr || fits_in_rows(step.shape, own_depth(step), step.size)) return {};
  const std::optional<Reducer::Cuts> cuts = reducer->cuts();
  return cuts && cuts->quantum <= widest_row ? cuts : std::nullopt;
}

}  // namespace

std::int64_t rows_of(const Shape& shape, std::size_t depth) {
  return std::reduce(shape.begin(), shape.begin() + depth, std::int64_t{1}, std::multiplies());
}

Pass::Pass(const Step& last)
    : steps_{&last}, read_(last.reads), largest_(last.size), cuts_(cuts_of(last)) {
  written_.set(last.result().buffer);
  depth_ = cuts_ ? last.shape.size() : own_depth(last);
}

Pass::Pass(std::span<const Step> steps) : depth_(steps[0].shape.size()), largest_(steps[0].size) {
  for (const Step& step : steps) steps_.push_back(&step);
  constexpr std::int64_t narrow = 1024;  // Slabs of whole lines need the fewest calls.
  if (depth_ > 1 && steps[0].shape.back() <= narrow) --depth_;
}

std::size_t Pass::depth_with(const Step& step) const {
  const Shape& shape = steps_.back()->shape;
  const auto shared =
      static_cast<std::size_t>(std::ranges::mismatch(shape, step.shape).in1 - shape.begin());
  std::size_t depth = std::min(depth_, shared);
  if (!step.conflicts_with(read_, written_)) return depth;
  for (const Step* later : steps_) depth = independent_depth(step, *later, depth);
  return depth;
}

bool Pass::prepend(const Step& step) {
  const Shape& shape = steps_.back()->shape;
  const bool related = read_[step.result().buffer] || (step.reads & buffers()).any();
  const std::optional<Reducer::Cuts> cuts = cuts_of(step);
  const std::size_t depth = cuts ? depth_with(step) : std::min(depth_with(step), own_depth(step));
  const std::int64_t largest = std::max(largest_, step.size);
  const bool by_elements = rows_of(shape, depth) == largest;
  if (!fits_in_rows(shape, depth, largest) || !(by_elements || related)) return false;
  if ((cuts || cuts_) && (!by_elements || (cuts && cuts_ && cuts != cuts_))) return false;
  // A fed result is set only once all slabs have run.
  if (cuts && buffers()[step.result().buffer]) return false;

  steps_.insert(steps_.begin(), &step);
  read_ |= step.reads;
  written_.set(step.result().buffer);
  depth_ = depth;
  largest_ = largest;
  if (cuts) cuts_ = cuts;
  return true;
}

// From the last step backwards, so that a step joins what uses it, and not what came before it.
std::vector<Pass> plan_passes(std::vector<const Step*> steps) {
  std::vector<Pass> passes;
  while (!steps.empty()) {
    Pass& pass = passes.emplace_back(*std::exchange(steps.back(), nullptr));
    BufferSet read;  // By the steps that stay behind, which run before the pass.
    BufferSet written;
    for (const Step*& step : steps | std::views::reverse | std::views::drop(1)) {
      if (!step->conflicts_with(read, written) && pass.prepend(*step)) {
        step = nullptr;
      } else {
        read |= step->reads;
        written.set(step->result().buffer);
      }
    }
    std::erase(steps, nullptr);
  }
  std::ranges::reverse(passes);
  return passes;
}

}  // namespace plait::detail
