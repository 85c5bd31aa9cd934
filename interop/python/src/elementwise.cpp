// A function for each row of the elementwise table.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <initializer_list>
#include <optional>
#include <string>

#include "bindings.h"
#include "conversions.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using detail::fail;
using namespace nb::literals;

using Out = nb::typed<nb::handle, std::optional<Array>>;
using Result = nb::typed<nb::object, Array>;

Result map_into(Elementwise id, std::initializer_list<ArrayOrScalar> inputs, Out out) {
  if (out.is_none()) return nb::borrow<Result>(nb::cast(detail::map(id, inputs)));
  if (!array_in(out)) fail<TypeError>("out", "expected an Array, not ", nb::inst_name(out).c_str());
  detail::map(id, inputs, *array_in(out));
  return nb::borrow<Result>(out);
}

template <class... Inputs, class... Names>
void bind_map(nb::module_& module, const detail::ElementwiseInfo& row, const Names&... names) {
  const auto apply = [id = row.id](Inputs... inputs, Out out) {
    return map_into(id, {Operand(inputs.object)...}, out);
  };
  const std::string doc = std::string(row.description) + ", for each element." +
                          (row.arity == 1   ? ""
                           : row.arity == 2 ? " a is x1, and b is x2."
                                            : " a, b and c are the arguments, in order.");
  module.def(row.name, apply, names..., "out"_a = nb::none(), doc.c_str());
}

// Unlike the table's, the standard's clip may lack a bound.
Result clip_between(ArrayLike x, ArrayLike low, ArrayLike high, Out out) {
  const Operand value(x.object);
  if (low.object.is_none()) {
    return map_into(Elementwise::minimum,
                    {value, Operand((high.object.is_none() ? x : high).object)}, out);
  }
  if (high.object.is_none())
    return map_into(Elementwise::maximum, {value, Operand(low.object)}, out);
  return map_into(Elementwise::clip, {value, Operand(low.object), Operand(high.object)}, out);
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  for (const detail::ElementwiseInfo& row : detail::elementwise_table) {
    if (row.id == Elementwise::clip) continue;
    if (row.arity == 1) bind_map<ArrayLike>(module, row, "x"_a);
    if (row.arity == 2) bind_map<ArrayLike, ArrayLike>(module, row, "x1"_a, "x2"_a);
    if (row.arity == 3)
      bind_map<ArrayLike, ArrayLike, ArrayLike>(module, row, "condition"_a, "x1"_a, "x2"_a);
  }
  module.def("clip", clip_between, "x"_a, "min"_a = nb::none(), "max"_a = nb::none(),
             "out"_a = nb::none(), "x, kept within the bounds that are given.");
}

}  // namespace plait::python
