#include "fusion/step.h"

#include <algorithm>
#include <utility>

namespace plait::detail {

bool Step::absorb(const Step& next) {
  const auto* const copy = std::get_if<MapKernel>(&next.kernel);
  const auto clashes = [&](const View& input) { return input.may_clash(next.result()); };
  if (copy == nullptr || !copy->is_copy() || !fresh || absorbed != nullptr ||
      !std::holds_alternative<MapKernel>(kernel) || shape != next.shape ||
      !next.views[1].same_elements(result()) ||
      next.result().place.memory == result().place.memory ||
      std::ranges::any_of(operands().subspan(1), clashes)) {
    return false;
  }
  Step merged = *this;
  merged.views[0] = next.result();
  merged.accesses[0] = next.accesses[0];
  merged.fresh = next.fresh;
  merged.absorbed = next.name;
  merged.refit();
  *this = std::move(merged);  // Only now, as memory may run out.
  return true;
}

void Step::refit() {
  std::array<const Shape*, Launch::max_operands> strides = {};
  for (std::size_t k = 0; k < count; ++k) strides[k] = &views[k].strides;
  std::get<MapKernel>(kernel).reshape(shape, strides);
}

std::string Step::title() const {
  return absorbed == nullptr ? name : std::string(name) + '+' + absorbed;
}

}  // namespace plait::detail
