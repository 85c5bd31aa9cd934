// Shapes, axes, dtypes, devices and operands.

#include "conversions.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <complex>
#include <cstdint>
#include <string>

#include "interpreter.h"
#include "numbers.h"
#include "numpy_api.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

Scalar scalar_from(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.ptr() == Py_True;
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  if (PyComplex_Check(number.ptr()))
    return std::complex(PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr()));
  int overflow = 0;
  const std::int64_t whole = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return whole;
  if (std::uint64_t value = 0; nb::try_cast(number, value)) return value;
  PyErr_SetString(PyExc_OverflowError, "the integer does not fit in 64 bits; use a float");
  nb::raise_python_error();
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(detail::dtype_table, name, &detail::DTypeInfo::name);
  if (row == detail::dtype_table.end()) return {};
  return static_cast<DType>(row - detail::dtype_table.begin());
}

bool absorbs(DType array, DType scalar) {
  return array == scalar ||
         (detail::info(array).kind >= detail::Kind::real && result_type(array, scalar) == array);
}

// The commonest ways to name a dtype: `x.dtype` and `np.float32`.
std::optional<DType> plain_dtype(nb::handle object) {
  if (PyArray_DescrCheck(object.ptr()))
    return dtype_described(reinterpret_cast<PyArray_Descr*>(object.ptr()));
  return dtype_of_type(reinterpret_cast<PyTypeObject*>(object.ptr()));
}

// ml_dtypes gives NumPy a bfloat16.
bool is_held(PyArray_Descr* descr) {
  return dtype_described(descr) ||
         (PyTypeNum_ISUSERDEF(descr->type_num) &&
          dtype_named(nb::str(nb::handle(reinterpret_cast<PyObject*>(descr))).c_str()));
}

}  // namespace

bool can_hold(nb::handle ndarray) { return is_held(PyArray_DESCR(as_ndarray(ndarray))); }

std::int64_t integer_from(nb::handle object, PyObject* overflow) {
  const Py_ssize_t value = call(PyNumber_AsSsize_t, object.ptr(), overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return value;
}

// An array has `__index__` whatever its rank, but a length only if it has an axis.
bool is_sequence(nb::handle object) {
  if (PyLong_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Integer)) return false;
  if (PyObject_Size(object.ptr()) >= 0) return true;
  PyErr_Clear();
  return false;
}

DType dtype_from_numpy(nb::handle dtype) {
  auto* const descr = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  if (const auto own = dtype_described(descr)) return *own;
  if (!PyArray_ISNBO(descr->byteorder)) return dtype_from_numpy(dtype.attr("newbyteorder")("="));
  if (const auto named = dtype_named(nb::str(dtype).c_str())) return *named;  // From ml_dtypes.
  fail<TypeError>("dtype", "an array cannot hold ", nb::str(dtype).c_str(),
                  "; it holds booleans and numbers");
}

ShapeLike::operator Shape() const {
  if (!is_sequence(object)) return {integer_from(object, PyExc_ValueError)};
  if (PyAnySet_Check(object.ptr()) || PyDict_Check(object.ptr())) {
    fail<TypeError>("shape", "expected a sequence of integers, not a ",
                    nb::inst_name(object).c_str());
  }
  Shape shape;
  for (const nb::handle extent : object) shape.push_back(integer_from(extent, PyExc_ValueError));
  return shape;
}

AxesLike::operator Axes() const {
  if (object.is_none()) return {};
  if (PyBool_Check(object.ptr())) fail<TypeError>("axis", "expected an integer, not a bool");
  std::vector<int> axes;
  for (const std::int64_t axis : ShapeLike{{object}}.operator Shape()) {
    axes.push_back(static_cast<int>(std::clamp<std::int64_t>(axis, INT_MIN, INT_MAX)));
  }
  return axes;
}

DTypeLike::operator DType() const {
  if (const std::optional<DType> plain = plain_dtype(object)) return *plain;
  if (nb::isinstance<NamedDType>(object)) return nb::cast<NamedDType>(object).value;
  if (object.is_none()) fail<TypeError>("dtype", "expected a dtype, not None");
  if (nb::isinstance<nb::str>(object)) {
    if (const auto named = dtype_named(nb::str(object).c_str())) return *named;
  }
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(object.ptr(), &descr) == 0) nb::raise_python_error();
  const nb::object described = nb::steal(reinterpret_cast<PyObject*>(descr));
  if (!PyArray_ISNBO(descr->byteorder))
    fail<TypeError>("dtype", "an array has the machine's byte order, not that of ",
                    nb::str(described).c_str());
  return dtype_from_numpy(described);
}

bool DTypeLike::is_numpys_alone() const {
  if (object.is_none() || plain_dtype(object) || nb::isinstance<NamedDType>(object)) return false;
  if (nb::isinstance<nb::str>(object) && dtype_named(nb::str(object).c_str())) return false;
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(object.ptr(), &descr) == 0) {
    PyErr_Clear();
    return true;
  }
  const nb::object described = nb::steal(reinterpret_cast<PyObject*>(descr));
  return !is_held(descr);
}

std::optional<DType> DTypeLike::if_given() const {
  if (object.is_none()) return {};
  return operator DType();
}

std::optional<Device> DeviceLike::if_given() const {
  if (object.is_none()) return {};
  const nb::str spelled(object);  // PyTorch's devices print in the same form.
  const std::string_view text = spelled.c_str();
  const std::string_view type = text.substr(0, text.find(':'));
  const char* const end = text.data() + text.size();
  int index = 0;
  bool whole = true;
  if (type != text) {
    const auto [stop, error] = std::from_chars(text.data() + type.size() + 1, end, index);
    whole = stop == end && error == std::errc() && index >= 0;
  }
  if (whole && type == "cpu") return Device::cpu(index);
  if (whole && type == "cuda") return Device::cuda(index);
  fail<ValueError>("device", "expected 'cpu', 'cuda' or 'cuda:N', not ", nb::repr(object).c_str());
}

Array moved(const Array& array, Device device, std::optional<bool> copy, const char* caller) {
  if (copy == false && Placement(device).device() != array.device()) {
    fail<ValueError>(caller, name_of(array.device()), " to ", name_of(device), " needs a copy");
  }
  return array.to(device);
}

std::string name_of(Device device) {
  return device.is_cpu() ? "cpu" : "cuda:" + std::to_string(device.index());
}

NumberLike::operator Scalar() const {
  if (is_number(object)) return scalar_from(object);
  const nb::object number = numpy_values(object).attr("item")();
  if (is_number(number)) return scalar_from(number);
  fail<TypeError>("number", "expected a bool, int, float or complex, not ",
                  nb::inst_name(object).c_str());
}

ArrayLike::operator Array() const {
  const Array* array = array_in(object);
  return array != nullptr ? *array : copy_of(object);
}

ArrayOrScalar operand_from(nb::handle object, std::forward_list<Array>& copies,
                           const Array* beside) {
  if (const Array* array = array_in(object)) return *array;
  if (PyFloat_CheckExact(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (is_number(object)) return scalar_from(object);
  const std::optional<DType> dtype = dtype_of_scalar(object);
  if (!dtype) return copies.emplace_front(copy_of(object));
  // Here its width changes nothing, and a constant is cheaper than an array.
  if (beside != nullptr && absorbs(beside->dtype(), *dtype)) {
    if (dtype == DType::float64) return PyFloat_AS_DOUBLE(object.ptr());  // It is a `float` too.
    return scalar_of(element_in(object, *dtype), *dtype);
  }
  const Element element = element_in(object, *dtype);
  const Device device = beside != nullptr ? beside->device() : Device();
  return copies.emplace_front(detail::from_host(&element, 1, *dtype, {}, device));
}

[[gnu::noinline]] bool is_tensor(nb::handle object) {
  PyObject* const other = object.ptr();
  // To look for a missing attribute takes longer than NumPy's functions of a number do.
  if (is_number(object) || array_in(object) != nullptr || PyArray_Check(other) ||
      PyList_Check(other) || PyTuple_Check(other) || PyArray_IsScalar(other, Generic))
    return false;
  return nb::hasattr(object.type(), "__dlpack__") && !nb::hasattr(object.type(), "__array_ufunc__");
}

bool is_plain_operand(nb::handle object) {
  PyObject* other = object.ptr();
  return is_number(object) || PyArray_CheckExact(other) || PyList_CheckExact(other) ||
         PyTuple_CheckExact(other) || dtype_of_scalar(object) || is_tensor(object);
}

nb::tuple tuple_of(const Shape& shape) {
  return nb::borrow<nb::tuple>(
      checked(PyArray_IntTupleFromIntp(static_cast<int>(shape.size()), shape.data())));
}

nb::object numpy_dtype(DType dtype) {
  if (dtype == DType::bfloat16) fail<TypeError>("dtype", "NumPy has no bfloat16; use astype");
  return nb::borrow(reinterpret_cast<PyObject*>(descr_of(dtype)));
}

nb::object wrap(Array&& array) {
  const bool is_scalar = is_lazy_number(array) && numpy_can_view(array);
  nb::object result = nb::inst_alloc(is_scalar ? number_type : array_type);
  new (nb::inst_ptr<Array>(result)) Array(std::move(array));
  nb::inst_mark_ready(result);
  return result;
}

nb::handle numpy() {
  // Not a guarded static: an import lets other threads in, which would wait holding the GIL.
  static constinit std::atomic<PyObject*> module = nullptr;
  if (module == nullptr) module = nb::module_::import_("numpy").release().ptr();
  return module.load();
}

}  // namespace plait::python
