#include "conversions.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <climits>
#include <complex>
#include <cstdint>
#include <exception>
#include <string>

#include "bindings.h"
#include "interpreter.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

// `overflow` is raised if it is out of range; if that is null, the value is clamped.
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

// The memory of a contiguous NumPy array.
class Bytes {
 public:
  explicit Bytes(nb::handle array) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_ND) != 0) nb::raise_python_error();
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }

  const Py_buffer* operator->() const noexcept { return &view_; }

 private:
  Py_buffer view_ = {};
};

bool is_ndarray(nb::handle object) { return nb::isinstance(object, numpy().attr("ndarray")); }

// `numpy.asarray`, in row-major order, unless that would drop a mask.
nb::object numpy_values(nb::handle object, nb::handle dtype = nb::none()) {
  nb::object values = call(numpy().attr("asanyarray"), object, dtype, "C");
  refuse_masked(object);  // Only now is it known that lists do not nest without end.
  if (!values.is(object)) refuse_masked(values);
  return values;
}

Array copy_through_numpy(nb::handle object, std::optional<DType> dtype) {
  // NumPy checks that Python's integers fit, which `astype` would not.
  const bool numpy_converts = dtype && dtype != DType::bfloat16;
  nb::object values = numpy_values(object, numpy_converts ? numpy_dtype(*dtype) : nb::none());
  const nb::object described = values.attr("dtype");
  if (nb::cast<bool>(described.attr("hasobject"))) {
    fail<TypeError>("dtype", "an array cannot hold this ", nb::inst_name(object).c_str(),
                    ", which NumPy keeps as Python objects; convert it to floats or to integers ",
                    "of 64 bits");
  }
  const DType found = dtype_from_numpy(described);
  if (!nb::cast<bool>(described.attr("isnative")))
    values = numpy_values(values, numpy_dtype(found));
  const Bytes bytes(values);
  return detail::from_host(bytes->buf, static_cast<std::size_t>(bytes->len / bytes->itemsize),
                           found, std::span(bytes->shape, static_cast<std::size_t>(bytes->ndim)),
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

// Unset for what NumPy takes as an array, such as a boolean without axes.
std::optional<std::int64_t> integer_index(nb::handle item) {
  PyObject* object = item.ptr();
  if (PyBool_Check(object) || PyIndex_Check(object) == 0 || is_sequence(item)) return {};
  if (!PyLong_Check(object) && nb::hasattr(item, "item")) {
    refuse_masked(item);
    const nb::object value = call(item.attr("item"));
    if (PyBool_Check(value.ptr())) {
      if (is_ndarray(item) || nb::isinstance(item, numpy().attr("bool"))) return {};
      // It is a mask to PyTorch, and an integer to NumPy.
      fail<IndexError>("index", "a boolean ", nb::inst_name(item).c_str(),
                       " without axes may mean a mask or an integer; convert it with bool or int");
    }
  }
  return integer_from(item, PyExc_IndexError);
}

Index index_from(nb::handle item, Device device) {
  PyObject* object = item.ptr();
  if (item.is_none()) return newaxis;
  if (object == Py_Ellipsis) return ellipsis;
  if (PySlice_Check(object)) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(object, &start, &stop, &step) != 0) nb::raise_python_error();
    return Slice{start, stop, step};
  }
  const Array* given = array_in(item);
  if (const auto integer = given ? std::nullopt : integer_index(item)) return *integer;
  if (is_operand(item)) {
    Array array = given ? *given : copy_of(item).to(device);
    if (detail::info(array.dtype()).kind < detail::Kind::real) return array;
    if (!given && array.size() == 0) return astype(array, DType::int64);  // As `[]` is float64.
  }
  fail<IndexError>("index", "expected an integer, a slice, ..., None, or an array of integers or ",
                   "booleans, not this ", nb::inst_name(item).c_str());
}

template <class T>
T element_of(const Array& x) {
  T value;
  detail::read_element(&value, dtype_of<T>, x, "item", {});
  return value;
}

}  // namespace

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

void refuse_masked(nb::handle object) {
  if (is_number(object)) return;
  if (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object.ptr()); ++i) {
      refuse_masked(nb::borrow(PySequence_Fast_GET_ITEM(object.ptr(), i)));
    }
    return;
  }
  const nb::object plain = numpy().attr("ndarray");
  if (object.type().is(plain)) return;
  if (!nb::isinstance(object, plain)) {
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

Array copy_of(nb::handle object, std::optional<DType> dtype, std::optional<Device> device) {
  const Array array = nb::hasattr(object, "__dlpack__") && !is_ndarray(object)
                          ? copy_of_tensor(object, device)
                          : copy_through_numpy(object, dtype);
  return dtype && dtype != array.dtype() ? astype(array, *dtype) : array;
}

std::vector<Index> indices_from(nb::handle key, Device device) {
  if (!PyTuple_Check(key.ptr())) return {index_from(key, device)};
  std::vector<Index> indices;
  indices.reserve(nb::len(key));
  for (const nb::handle item : nb::borrow<nb::tuple>(key))
    indices.push_back(index_from(item, device));
  return indices;
}

Array indexed(const Array& x, nb::handle key) {
  Array result = index(x, indices_from(key, x.device()));
  // An array without axes is checked at the call, as an integer is, but gives a copy.
  const auto is_array = [](nb::handle item) {
    return !PyLong_Check(item.ptr()) && PyIndex_Check(item.ptr()) != 0 && is_ndarray(item) &&
           !is_sequence(item);
  };
  if (!PyTuple_Check(key.ptr())) return is_array(key) ? copy(result) : result;
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) {
    if (is_array(item)) return copy(result);
  }
  return result;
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

nb::object numpy_copy(const Array& array) {
  const DType dtype = array.dtype() == DType::bfloat16 ? DType::float32 : array.dtype();
  nb::object result = numpy().attr("empty")(tuple_of(array.shape()), numpy_dtype(dtype));
  const Bytes bytes(result);
  const detail::ReadingTurn turn(array, "numpy", {});
  std::optional<Unlocked> unlocked;  // Another library's stream may take long, or need the GIL.
  if (!array.device().is_cpu()) unlocked.emplace();
  detail::gather(bytes->buf, dtype, array);
  return result;
}

nb::object item(const Array& x) {
  if (x.size() != 1) {
    fail<ValueError>("item", "an array of shape ", x.shape(),
                     " is not one number; reduce it first");
  }
  if (x.device().is_cpu()) {  // To read a device's needs the GIL to be released.
    switch (detail::info(x.dtype()).kind) {
      case detail::Kind::boolean:
        return nb::bool_(element_of<bool>(x));
      case detail::Kind::signed_integer:
        return nb::int_(element_of<std::int64_t>(x));
      case detail::Kind::unsigned_integer:
        return nb::int_(element_of<std::uint64_t>(x));
      case detail::Kind::real:
        return nb::float_(element_of<double>(x));
      case detail::Kind::complex:
        break;
    }
  }
  return numpy_copy(x).attr("item")();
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
