#include "conversions.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdint>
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
  constexpr std::string_view kinds = "biufc";  // By `Kind`.
  const auto kind = nb::cast<char>(dtype.attr("kind"));
  const auto size = nb::cast<std::int64_t>(dtype.attr("itemsize"));
  for (const detail::DTypeInfo& row : detail::dtype_table) {
    if (kinds[static_cast<std::size_t>(row.kind)] == kind && row.size == size) {
      return *dtype_named(row.name);
    }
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
  if (!given && PyIndex_Check(object) != 0 && !PyBool_Check(object) && !is_sequence(item)) {
    return integer_from(item, PyExc_IndexError);
  }
  if (is_operand(item)) {
    Array array = given ? *given : copy_of(item).to(device);
    if (detail::info(array.dtype()).kind < detail::Kind::real) return array;
    if (!given && array.size() == 0) return astype(array, DType::int64);  // As `[]` is float64.
  }
  fail<IndexError>("index", "expected an integer, a slice, ..., None, or an array of integers or ",
                   "booleans, not this ", nb::inst_name(item).c_str());
}

}  // namespace

ShapeLike::operator Shape() const {
  if (!is_sequence(object)) return {integer_from(object, PyExc_ValueError)};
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

Device DeviceLike::value_or(Device usual) const {
  if (object.is_none()) return usual;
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
  const nb::object number = call(numpy().attr("asarray"), object).attr("item")();
  if (is_number(number)) return scalar_from(number);
  fail<TypeError>("number", "expected a bool, int or float, not ", nb::inst_name(object).c_str());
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
  return PyFloat_CheckExact(number) || PyLong_CheckExact(number) || PyBool_Check(number);
}

bool is_operand(nb::handle object) {
  return array_in(object) != nullptr || is_number(object) || PyList_Check(object.ptr()) ||
         PyTuple_Check(object.ptr()) || PyRange_Check(object.ptr()) ||
         PyComplex_Check(object.ptr()) || nb::hasattr(object, "__array__") ||
         nb::hasattr(object, "__dlpack__");
}

Array copy_of(nb::handle object, std::optional<DType> dtype) {
  if (nb::hasattr(object, "__dlpack__") && !nb::isinstance(object, numpy().attr("ndarray"))) {
    const Array array = import_from(object, {.copy = true});
    return dtype && dtype != array.dtype() ? astype(array, *dtype) : array;
  }
  const nb::object convert = numpy().attr("asarray");
  // NumPy checks that Python's integers fit, which `astype` would not.
  const bool numpy_converts = dtype && dtype != DType::bfloat16;
  nb::object values = call(convert, object, numpy_converts ? numpy_dtype(*dtype) : nb::none(), "C");
  const DType found = dtype_from_numpy(values.attr("dtype"));
  if (!nb::cast<bool>(values.attr("dtype").attr("isnative"))) {
    values = call(convert, values, numpy_dtype(found), "C");
  }
  const Bytes bytes(values);
  const Array array = detail::from_host(
      bytes->buf, static_cast<std::size_t>(bytes->len / bytes->itemsize), found,
      std::span(bytes->shape, static_cast<std::size_t>(bytes->ndim)), default_engine());
  return dtype && dtype != found ? astype(array, *dtype) : array;
}

std::vector<Index> indices_from(nb::handle key, Device device) {
  if (!PyTuple_Check(key.ptr())) return {index_from(key, device)};
  std::vector<Index> indices;
  for (const nb::handle item : nb::borrow<nb::tuple>(key))
    indices.push_back(index_from(item, device));
  return indices;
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
  const Lease turn = default_engine().acquire({reads(array)}, {});
  std::optional<Unlocked> unlocked;  // Another library's stream may take long, or need the GIL.
  if (!array.device().is_cpu()) unlocked.emplace();
  detail::gather(bytes->buf, dtype, array);
  return result;
}

nb::handle numpy() {
  // Not a guarded static: an import lets other threads in, which would wait holding the GIL.
  static constinit PyObject* module = nullptr;
  if (module == nullptr) module = nb::module_::import_("numpy").release().ptr();
  return module;
}

}  // namespace plait::python
