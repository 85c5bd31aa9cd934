#define PLAIT_IMPORTS_NUMPY
#include "numpy_api.h"

#include <complex>
#include <cstdint>
#include <cstring>
#include <utility>

#include "conversions.h"
#include "plait/ops/detail/cast.h"

namespace plait::python {
namespace {

// In the order of `DType`.
constexpr std::array type_numbers = {NPY_BOOL,    NPY_INT8,      NPY_INT16,     NPY_INT32,
                                     NPY_INT64,   NPY_UINT8,     NPY_UINT16,    NPY_UINT32,
                                     NPY_UINT64,  NPY_HALF,      NPY_HALF,      NPY_FLOAT32,
                                     NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};
static_assert(type_numbers.size() == detail::dtype_table.size());

constinit PyObject* errstate_variable = nullptr;

// NumPy keeps the state in a context variable, which is the one that `seterr` sets.
nb::object find_errstate_variable() {
  const nb::object context = checked(PyContext_New());
  context.attr("run")(numpy().attr("seterr"), "raise");
  return nb::list(context)[0];
}

bool is_watchful(nb::handle action) {
  return action.not_equal(nb::str("ignore")) && action.not_equal(nb::str("warn"));
}

template <class T>
T converted(const Element& element, DType dtype) {
  T value;
  if (dtype == dtype_of<T> && dtype != DType::bool_) {
    std::memcpy(static_cast<void*>(&value), &element, sizeof value);
  } else {
    detail::convert_one(&value, dtype_of<T>, &element, dtype);
  }
  return value;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
  for (std::size_t i = 0; i < descrs.size(); ++i)
    descrs[i] = PyArray_DescrFromType(type_numbers[i]);
  errstate_variable = find_errstate_variable().release().ptr();
}

std::optional<DType> dtype_described(const PyArray_Descr* descr) noexcept {
  if (!PyTypeNum_ISNUMBER(descr->type_num) || !PyArray_ISNBO(descr->byteorder)) return {};
  if (descr == descr_of(DType::float64)) return DType::float64;  // The commonest.
  for (std::size_t i = 0; i < descrs.size(); ++i) {
    if (descrs[i]->kind == descr->kind && descrs[i]->elsize == descr->elsize)
      return static_cast<DType>(i);
  }
  return {};
}

std::optional<DType> dtype_of_type(const PyTypeObject* type) noexcept {
  if (type == &PyDoubleArrType_Type) return DType::float64;  // The commonest.
  for (std::size_t i = 0; i < descrs.size(); ++i) {
    if (descrs[i]->typeobj == type) return static_cast<DType>(i);
  }
  return {};
}

nb::object numpy_scalar(const Element& element, DType dtype) {
  if (dtype == DType::bool_)
    return nb::borrow(PyArrayScalar_FromLong(element.bytes[0] != std::byte{0}));
  nb::object number = checked(PyObject_New(PyObject, descr_of(dtype)->typeobj));
  copy_element(value_in(number), &element, dtype);
  return number;
}

Scalar scalar_of(Element element, DType dtype) {
  switch (detail::info(dtype).kind) {
    case detail::Kind::boolean:
      return converted<bool>(element, dtype);
    case detail::Kind::signed_integer:
      return converted<std::int64_t>(element, dtype);
    case detail::Kind::unsigned_integer:
      return converted<std::uint64_t>(element, dtype);
    case detail::Kind::real:
      return converted<double>(element, dtype);
    case detail::Kind::complex:
      break;
  }
  return converted<std::complex<double>>(element, dtype);
}

bool errors_are_watched() {
  PyObject* found = nullptr;
  if (PyContextVar_Get(errstate_variable, Py_None, &found) < 0) nb::raise_python_error();
  nb::object state = nb::steal(found);
  if (state.is_none()) return false;
  // `geterr` takes longer than a small operator. A state never changes, and to keep the last one
  // alive keeps its address from being used again.
  thread_local constinit PyObject* last = nullptr;
  thread_local constinit bool watched = false;
  if (state.ptr() == last) return watched;
  const auto actions = nb::cast<nb::dict>(numpy().attr("geterr")());
  watched = false;
  for (const nb::handle action : actions.values()) watched = watched || is_watchful(action);
  Py_XDECREF(std::exchange(last, state.release().ptr()));
  return watched;
}

}  // namespace plait::python
