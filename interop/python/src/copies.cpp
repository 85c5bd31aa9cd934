// Copies of other libraries' arrays and of sequences, and NumPy's copies of ours.

#include <cstdint>
#include <exception>
#include <optional>

#include "bindings.h"
#include "conversions.h"
#include "elementwise.h"
#include "fallback.h"
#include "interpreter.h"
#include "numbers.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

// The copy has its axes in memory in the order that they have, as NumPy's would.
Array copy_through_numpy(nb::handle object, std::optional<DType> dtype) {
  // NumPy checks that Python's integers fit, which `astype` would not.
  const bool numpy_converts = dtype && dtype != DType::bfloat16;
  nb::object values = numpy_values(object, numpy_converts ? numpy_dtype(*dtype) : nb::none());
  PyArrayObject* const array = as_ndarray(values);
  const DType found = dtype_from_numpy(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
  if (!PyArray_ISNOTSWAPPED(array))
    fail<TypeError>("dtype", "an array has the machine's byte order; name the dtype to convert to");
  if (PyArray_IS_C_CONTIGUOUS(array) == 0) {
    values = call(numpy().attr("array"), values);
    adopt(values);
    if (const Array* adopted = array_in(values)) return *adopted;
    values = call(numpy().attr("ascontiguousarray"), values);
  }
  PyArrayObject* const dense = as_ndarray(values);
  return detail::from_host(
      PyArray_DATA(dense), static_cast<std::size_t>(PyArray_SIZE(dense)), found,
      std::span(PyArray_SHAPE(dense), static_cast<std::size_t>(PyArray_NDIM(dense))),
      default_engine());
}

// DLPack goes first, since it has bfloat16 and devices. But it cannot describe every array, such as
// one that is spread over several devices.
Array copy_of_tensor(nb::handle tensor, std::optional<Device> device) {
  std::exception_ptr refusal;
  try {
    return import_from(tensor, {.copy = true}, {.device = device});
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError) || !nb::hasattr(tensor, "__array__")) throw;
    refusal = std::current_exception();
  }
  try {
    return copy_through_numpy(tensor, {});
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    std::rethrow_exception(refusal);
  }
}

}  // namespace

void refuse_masked(nb::handle object) {
  if (is_number(object) || PyArray_CheckExact(object.ptr()) || array_in(object) != nullptr ||
      PyArray_IsScalar(object.ptr(), Generic))
    return;
  if (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object.ptr()); ++i) {
      refuse_masked(nb::borrow(PySequence_Fast_GET_ITEM(object.ptr(), i)));
    }
    return;
  }
  if (!PyArray_Check(object.ptr())) {
    // Such as a deque. A buffer holds only numbers.
    const nb::object sequence = nb::module_::import_("collections.abc").attr("MutableSequence");
    if (PyObject_CheckBuffer(object.ptr()) == 0 && nb::isinstance(object, sequence))
      refuse_masked(nb::tuple(object));
    return;
  }
  if (nb::bool_(call(numpy().attr("ma").attr("is_masked"), object))) {
    fail<ValueError>("array", "this ", nb::inst_name(object).c_str(),
                     " has masked elements, and an Array has no mask; choose their values with ",
                     "filled, or drop them with compressed");
  }
}

nb::object numpy_values(nb::handle object, nb::handle dtype) {
  if (PyArray_CheckExact(object.ptr()) && dtype.is_none()) return nb::borrow(object);
  auto* const descr =
      reinterpret_cast<PyArray_Descr*>(dtype.is_none() ? nullptr : dtype.inc_ref().ptr());
  nb::object values =
      checked(call(PyArray_FromAny, object.ptr(), descr, 0, 0, NPY_ARRAY_FORCECAST, nullptr));
  refuse_masked(object);  // Only now is it known that lists do not nest without end.
  if (!values.is(object)) refuse_masked(values);
  return values;
}

[[gnu::noinline]] Array copy_of(nb::handle object, std::optional<DType> dtype,
                                std::optional<Device> device) {
  const bool offers_dlpack =
      !is_number(object) && !PyList_CheckExact(object.ptr()) && !PyArray_Check(object.ptr()) &&
      !PyArray_IsScalar(object.ptr(), Generic) && nb::hasattr(object, "__dlpack__");
  Array array = offers_dlpack ? copy_of_tensor(object, device) : copy_through_numpy(object, dtype);
  if (dtype && dtype != array.dtype()) return cast_as_numpy(array, *dtype);
  return array;
}

nb::object numpy_copy(const Array& array) {
  const DType dtype = array.dtype() == DType::bfloat16 ? DType::float32 : array.dtype();
  Py_INCREF(descr_of(dtype));
  nb::object result =
      checked(PyArray_Empty(array.rank(), array.shape().data(), descr_of(dtype), 0));
  const detail::ReadingTurn turn(array, "numpy");
  std::optional<GilRelease> released;  // Another library's stream may take long, or need the GIL.
  if (!array.device().is_cpu()) released.emplace();
  detail::gather(PyArray_DATA(as_ndarray(result)), dtype, array);
  note_read(array);
  return result;
}

nb::object read_only_copy(const Array& array) {
  nb::object result = numpy_copy(array);
  PyArray_CLEARFLAGS(as_ndarray(result), NPY_ARRAY_WRITEABLE);
  return result;
}

}  // namespace plait::python
