// What stands between the brackets of `x[...]`.

#include <optional>
#include <vector>

#include "conversions.h"
#include "interpreter.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;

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

}  // namespace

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

}  // namespace plait::python
