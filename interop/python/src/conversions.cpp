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
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

Scalar scalar_from(nb::handle number) {
  if (PyBool_Check(number.ptr())) return number.ptr() == Py_True;
  if (PyFloat_Check(number.ptr())) return PyFloat_AS_DOUBLE(number.ptr());
  if (PyComplex_Check(number.ptr()))
    return std::complex(PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr()));
  if (std::int64_t value = 0; nb::try_cast(number, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(number, value)) return value;
  PyErr_SetString(PyExc_OverflowError, "the integer does not fit in 64 bits; use a float");
  nb::raise_python_error();
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(detail::dtype_table, name, &detail::DTypeInfo::name);
  if (row == detail::dtype_table.end()) return {};
  return static_cast<DType>(row - detail::dtype_table.begin());
}

}  // namespace

std::int64_t integer_from(nb::handle object, PyObject* overflow) {
  const Py_ssize_t value = call(PyNumber_AsSsize_t, object.ptr(), overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  return value;
}

// An array has `__index__` whatever its rank, but a length only if it has an axis.
bool is_sequence(nb::handle object) {
  if (PyLong_Check(object.ptr())) return false;
  if (PyObject_Size(object.ptr()) >= 0) return true;
  PyErr_Clear();
  return false;
}

// A NumPy dtype's `name` takes microseconds to work out.
DType dtype_from_numpy(nb::handle dtype) {
  const auto kind = nb::cast<char>(dtype.attr("kind"));
  const auto size = nb::cast<std::int64_t>(dtype.attr("itemsize"));
  for (const detail::DTypeInfo& row : detail::dtype_table) {
    const auto ours = static_cast<DType>(&row - detail::dtype_table.data());
    if (kind_letter(ours) == kind && row.size == size) return ours;
  }
  if (const auto named = dtype_named(nb::str(dtype).c_str())) return *named;  // From ml_dtypes.
  fail<TypeError>("dtype", "an array cannot hold ", nb::str(dtype).c_str(),
                  "; it holds booleans and numbers");
}

bool is_ndarray(nb::handle object) { return nb::isinstance(object, numpy().attr("ndarray")); }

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
  // Unlike a shape, axes may come as a set.
  const nb::object listed = is_sequence(object) ? nb::tuple(object) : nb::borrow(object);
  for (const std::int64_t axis : ShapeLike{{listed}}.operator Shape()) {
    axes.push_back(static_cast<int>(std::clamp<std::int64_t>(axis, INT_MIN, INT_MAX)));
  }
  return axes;
}

DTypeLike::operator DType() const {
  if (nb::isinstance<NamedDType>(object)) return nb::cast<NamedDType>(object).value;
  if (object.is_none()) fail<TypeError>("dtype", "expected a dtype, not None");
  if (nb::isinstance<nb::str>(object)) {
    if (const auto named = dtype_named(nb::str(object).c_str())) return *named;
  }
  return dtype_from_numpy(numpy().attr("dtype")(object));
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
  return array ? *array : copy_of(object);
}

Operand::Operand(nb::handle object) {
  if (const Array* array = array_in(object)) {
    value_ = *array;
  } else if (is_number(object)) {
    value_ = scalar_from(object);
  } else {
    value_ = copy_.emplace(copy_of(object));
  }
}

const Array* array_in(nb::handle object) noexcept {
  static const nb::handle type = nb::type<Array>();
  return object.type().is(type) && nb::inst_ready(object) ? nb::inst_ptr<Array>(object) : nullptr;
}

bool is_number(nb::handle object) noexcept {
  PyObject* number = object.ptr();
  return PyFloat_CheckExact(number) || PyLong_CheckExact(number) || PyBool_Check(number) ||
         PyComplex_CheckExact(number);
}

bool is_array_like(nb::handle object) {
  return nb::hasattr(object, "__array__") || nb::hasattr(object, "__dlpack__");
}

bool is_plain_operand(nb::handle object) {
  PyObject* other = object.ptr();
  return array_in(object) != nullptr || is_number(object) || PyList_Check(other) ||
         PyTuple_Check(other) || PyComplex_Check(other) || is_array_like(object);
}

bool is_operand(nb::handle object) {
  PyObject* other = object.ptr();
  if (PyLong_Check(other) || PyFloat_Check(other) || is_plain_operand(object)) return true;
  // The attributes are how a class tells NumPy that it has operators of its own for arrays.
  if (PyUnicode_Check(other) || PyBytes_Check(other) || nb::hasattr(object, "__array_ufunc__") ||
      nb::hasattr(object, "__array_priority__")) {
    return false;
  }
  return (PySequence_Check(other) != 0 && is_sequence(object)) ||
         PyObject_CheckBuffer(other) != 0 || nb::hasattr(object, "__array_interface__") ||
         nb::hasattr(object, "__array_struct__");
}

bool is_abstract_number(nb::handle object) {
  return nb::isinstance(object, nb::module_::import_("numbers").attr("Number"));
}

nb::tuple tuple_of(const Shape& shape) {
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  return nb::tuple(extents);
}

nb::object numpy_dtype(DType dtype) {
  if (dtype == DType::bfloat16) fail<TypeError>("dtype", "NumPy has no bfloat16; use astype");
  return numpy().attr("dtype")(detail::info(dtype).name.data());
}

nb::object wrap(nb::handle type, Array array) {
  nb::object result = nb::inst_alloc(type);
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
