#include "fusion/step.h"

#include <algorithm>
#include <utility>

namespace plait::detail {

void Step::describe(const Launch& call, std::span<const Operand> arrays) {
  name = call.name();
  size = call.largest();
  results = arrays[0].array->size();
  cost = call.cost();
  count = arrays.size();
  const Var& written = *arrays[0].array;
  first_write = written.version() == 0 && call.places()[0].memory->address() == nullptr;
  for (std::size_t k = 0; k < count; ++k) {
    const Array& array = *arrays[k].array;
    View& view = views[k];
    accesses[k] = call.accesses()[k];
    view.place = call.places()[k];
    view.item_size = item_size(array.dtype());
    for (int axis = array.rank() - static_cast<int>(shape.size());
         axis < array.rank() && !is_opaque(); ++axis) {
      const bool repeats = axis < 0 || array.shape()[axis] == 1;
      view.strides.push_back(repeats ? 0 : array.strides()[axis] * view.item_size);
    }
  }
}

Step::Footprint Step::first_row(const View& view, std::size_t depth) const noexcept {
  Footprint bytes{view.place.byte_offset, view.place.byte_offset + view.item_size};
  for (std::size_t axis = depth; axis < shape.size(); ++axis) {
    const std::int64_t reach = (shape[axis] - 1) * view.strides[axis];
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

void Step::run(Context& context, std::byte* const* data) const {
  std::visit([&](const auto& each) { each(context, data); }, kernel);
}

bool Step::absorb(const Step& next) {
  auto* const map = std::get_if<MapKernel>(&kernel);
  const auto* const copy = std::get_if<MapKernel>(&next.kernel);
  const View& target = next.result();
  const auto clashes = [&](const View& input) { return input.may_clash(target); };
  if (map == nullptr || copy == nullptr || !copy->is_copy() || !fresh || absorbed != nullptr ||
      shape != next.shape || !next.views[1].same_elements(result()) ||
      target.place.memory == result().place.memory || std::ranges::any_of(inputs(), clashes)) {
    return false;
  }
  // Nothing changes until these have their memory.
  View view = target;
  MapKernel retargeted = *map;
  retargeted.retarget(shape, view.strides);

  *map = std::move(retargeted);
  views[0] = std::move(view);
  accesses[0] = next.accesses[0];
  first_write = next.first_write;
  fresh = next.fresh;
  dead = next.dead;
  absorbed = next.name;
  return true;
}

}  // namespace plait::detail
