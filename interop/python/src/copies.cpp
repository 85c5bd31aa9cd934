// Copies of other libraries' arrays and of sequences, and NumPy's copies of ours.

#include <cstdint>
#include <exception>
#include <optional>

#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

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

template <class T>
T element_of(const Array& x) {
  T value;
  detail::read_element(&value, dtype_of<T>, x, "item", {});
  return value;
}

}  // namespace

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

nb::object numpy_values(nb::handle object, nb::handle dtype) {
  nb::object values = call(numpy().attr("asanyarray"), object, dtype, "C");
  refuse_masked(object);  // Only now is it known that lists do not nest without end.
  if (!values.is(object)) refuse_masked(values);
  return values;
}

Array copy_of(nb::handle object, std::optional<DType> dtype, std::optional<Device> device) {
  const Array array = nb::hasattr(object, "__dlpack__") && !is_ndarray(object)
                          ? copy_of_tensor(object, device)
                          : copy_through_numpy(object, dtype);
  return dtype && dtype != array.dtype() ? astype(array, *dtype) : array;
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

}  // namespace plait::python
