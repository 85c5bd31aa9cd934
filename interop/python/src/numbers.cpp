#include "numbers.h"

#include <utility>

#include "conversions.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"

namespace plait::python {

nb::object wrap_result(Array result) {
  if (result.rank() == 0) detail::ArrayMaker::freeze(result);
  return wrap(std::move(result));
}

nb::object wrap_standard_result(Array result) {
  detail::memory_of(result.buffer()).mark_standard();
  return wrap(std::move(result));
}

Element element_of(const Array& x) {
  Element element;
  detail::read_element(&element, x.dtype(), x, "item", {});
  note_read(x);
  return element;
}

nb::object value_of(const Array& x) {
  if (numpy_can_view(x)) return numpy_scalar(element_of(x), x.dtype());
  return numpy_copy(x).attr("__getitem__")(nb::tuple());
}

void note_read(const Array& x) {
  if (is_lazy_number(x)) detail::mark_constant(x);
}

}  // namespace plait::python
