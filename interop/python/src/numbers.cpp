#include "numbers.h"

#include <array>
#include <utility>

#include "conversions.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "slots.h"

namespace plait::python {
namespace {

struct LazyNumber : Array {};

// As an attribute of a class, it hides that of the base.
nb::object make_missing_attribute() {
  static constinit PyObject* message = nullptr;
  message = nb::str("a number has no such attribute").release().ptr();
  const descrgetfunc refuse = [](PyObject*, PyObject*, PyObject*) -> PyObject* {
    PyErr_SetObject(PyExc_AttributeError, message);
    return nullptr;
  };
  std::array slots = {slot(Py_tp_descr_get, refuse), PyType_Slot{}};
  PyType_Spec spec = {"plait._core._Missing", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT,
                      slots.data()};
  return checked(PyType_FromSpec(&spec))();
}

}  // namespace

void bind_number(nb::module_& module, nb::class_<Array>& array) {
  const nb::class_<LazyNumber> number(module, "_Number", array, nb::is_final(), nb::pooled(),
                                      "An operator's result without axes.");
  number.attr("__array_ufunc__") = make_missing_attribute();
  number_type = number.ptr();
}

nb::object wrap_result(Array&& result) {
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
