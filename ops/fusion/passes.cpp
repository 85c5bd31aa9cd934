// Which steps share a pass.

#include "fusion/passes.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <utility>

namespace plait::detail {
namespace {

// Wider rows would not stay in the second cache.
constexpr std::int64_t widest_row = 1 << 16;
static_assert(widest_row <= Reducer::most_without_context);

// Bounds that keep planning linear: the steps that a pass looks past, and the pass's views of one
// buffer that a further step is compared with.
constexpr std::size_t most_skipped = 48, most_compared = 64;

bool fits_in_rows(const Shape& shape, std::size_t depth, std::int64_t largest) {
  const std::int64_t rows = rows_of(shape, depth);
  return rows > 1 && largest / rows <= widest_row;
}

// How many leading axes the step's result keeps.
std::size_t own_depth(const Step& step) {
  std::size_t depth = 0;
  while (depth < step.shape.size() && (step.shape[depth] == 1 || step.result().strides[depth] != 0))
    ++depth;
  return depth;
}

// Unset unless the step is a reduction that must be fed, and can be.
std::optional<Reducer::Cuts> cuts_of(const Step& step) {
  const Reducer* const reducer = std::get_if<Reducer>(&step.kernel);
  if (reducer == nullptr || fits_in_rows(step.shape, own_depth(step), step.size)) return {};
  const std::optional<Reducer::Cuts> cuts = reducer->cuts();
  return cuts && cuts->quantum <= widest_row ? cuts : std::nullopt;
}

// A view that a step of the pass has, in a list of those of one buffer.
struct ListedView {
  const Step* step;
  const Step::View* view;
  std::size_t next;
};

// Whether no row of one view of a buffer touches another row of the other.
bool rows_are_disjoint(const Step& step, const Step::View& view, const ListedView& other,
                       std::size_t depth) {
  const Step::Footprint a = step.first_row(view, depth);
  const Step::Footprint b = other.step->first_row(*other.view, depth);
  std::int64_t span = std::max(a.end, b.end) - std::min(a.begin, b.begin);
  for (std::size_t axis = depth; axis-- > 0;) {
    if (step.shape[axis] == 1) continue;
    const std::int64_t stride = view.strides[axis];
    if (stride != other.view->strides[axis] || std::abs(stride) < span) return false;
    span += (step.shape[axis] - 1) * std::abs(stride);
  }
  return true;
}

// Builds one pass after another, each from its last step backwards. So a step joins what uses it,
// and not what came before it.
class PassBuilder {
 public:
  explicit PassBuilder(std::size_t buffers) : states_(buffers) { uses_.reserve(32); }

  [[nodiscard]] const Pass& pass() const noexcept { return pass_; }

  // Returns whether other steps may join it.
  bool start(const Step& last) {
    const bool open = !last.is_opaque() && last.size > too_small_to_fuse;
    pass_ = {{}, own_depth(last), last.size, open ? cuts_of(last) : std::nullopt};
    if (!open) return false;
    if (pass_.cuts) pass_.depth = last.shape.size();
    shape_ = &last.shape;
    ++number_;
    uses_.resize(1);
    note_uses(last);
    return true;
  }

  // Puts a step in front of the others, unless that would change a result or gain nothing. A step
  // that stays behind will run before the pass.
  bool prepend(const Step& step) {
    if (!step.is_opaque() && !must_stay_behind(step) && try_join(step)) return true;
    state_of(step.result()).written_behind = true;
    for (const Step::View& input : step.inputs()) state_of(input).read_behind = true;
    return false;
  }

 private:
  // What the pass, and the steps that stay behind, do with a buffer.
  struct State {
    [[nodiscard]] bool used() const noexcept { return reads != 0 || writes != 0; }

    std::size_t pass = 0;               // The rest is stale unless this is the current one.
    std::size_t reads = 0, writes = 0;  // The heads of lists in `uses_`, which end at 0.
    bool read_behind = false, written_behind = false;
  };

  State& state_of(const Step::View& view) {
    State& state = states_[view.buffer];
    if (state.pass != number_) state = {.pass = number_};
    return state;
  }

  bool must_stay_behind(const Step& step) {
    const auto written = [&](const Step::View& view) { return state_of(view).written_behind; };
    return state_of(step.result()).read_behind || std::ranges::any_of(step.operands(), written);
  }

  void note_uses(const Step& step) {
    for (const Step::View& view : step.operands()) {
      std::size_t& head = &view == &step.result() ? state_of(view).writes : state_of(view).reads;
      if (head != 0 && uses_[head].view->same_elements(view) &&
          uses_[head].step->shape == step.shape)
        continue;
      uses_.push_back({&step, &view, head});
      head = uses_.size() - 1;
    }
  }

  // The most shared axes with which the step's rows are independent of the pass's.
  std::size_t depth_with(const Step& step) {
    const auto shared =
        static_cast<std::size_t>(std::ranges::mismatch(*shape_, step.shape).in1 - shape_->begin());
    std::size_t depth = std::min(pass_.depth, shared);
    const auto compare = [&](const Step::View& view, std::size_t at) {
      for (std::size_t count = 0; at != 0 && depth != 0; at = uses_[at].next) {
        if (++count > most_compared) depth = 0;
        while (depth != 0 && !rows_are_disjoint(step, view, uses_[at], depth)) --depth;
      }
    };
    compare(step.result(), state_of(step.result()).reads);
    for (const Step::View& view : step.operands()) compare(view, state_of(view).writes);
    return depth;
  }

  bool try_join(const Step& step) {
    const auto used = [&](const Step::View& view) { return state_of(view).used(); };
    const bool related =
        state_of(step.result()).reads != 0 || std::ranges::any_of(step.inputs(), used);
    const std::optional<Reducer::Cuts> cuts = cuts_of(step);
    const std::size_t depth = cuts ? depth_with(step) : std::min(depth_with(step), own_depth(step));
    const std::int64_t largest = std::max(pass_.largest, step.size);
    const bool by_elements = rows_of(*shape_, depth) == largest;
    if (!fits_in_rows(*shape_, depth, largest) || !(by_elements || related)) return false;
    if ((cuts || pass_.cuts) && (!by_elements || (cuts && pass_.cuts && cuts != pass_.cuts)))
      return false;
    if (cuts && used(step.result())) return false;  // A fed result is set only after all rows.

    pass_ = {{}, depth, largest, cuts ? cuts : pass_.cuts};
    note_uses(step);
    return true;
  }

  Pass pass_ = {};
  const Shape* shape_ = nullptr;
  std::size_t number_ = 0;
  std::vector<State> states_;
  std::vector<ListedView> uses_;
};

}  // namespace

std::int64_t rows_of(const Shape& shape, std::size_t depth) {
  return std::reduce(shape.begin(), shape.begin() + depth, std::int64_t{1}, std::multiplies());
}

bool Pass::is_divisible() const { return !cuts && fits_in_rows(shape(), depth, largest); }

std::vector<Pass> group_into_passes(std::vector<const Step*>& steps, std::size_t buffers) {
  std::vector<Pass> passes;
  PassBuilder builder(buffers);
  std::vector<const Step*> skipped;
  // The steps from `placed` on are in passes, and those before `left` have yet to be looked at.
  for (std::size_t placed = steps.size(); placed != 0;) {
    const std::size_t end = placed;
    --placed;
    std::size_t left = placed;
    const bool open = builder.start(*steps[placed]);
    for (std::size_t in_vain = 0; open && left != 0 && in_vain != most_skipped;) {
      const Step* const step = steps[--left];
      if (builder.prepend(*step)) {
        steps[--placed] = step;
        in_vain = 0;
      } else {
        skipped.push_back(step);
        ++in_vain;
      }
    }
    std::ranges::reverse_copy(skipped, steps.begin() + static_cast<std::ptrdiff_t>(left));
    skipped.clear();
    passes.push_back(builder.pass());
    passes.back().steps = std::span(steps).subspan(placed, end - placed);
  }
  std::ranges::reverse(passes);
  return passes;
}

}  // namespace plait::detail
