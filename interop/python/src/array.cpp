// An array's layout, views and indexing.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <optional>

#include "bindings.h"
#include "conversions.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

std::int64_t length(const Array& x) {
  if (x.rank() == 0) fail<TypeError>("len", "the array has no axes");
  return x.shape()[0];
}

void set_items(const Array& x, nb::handle key, ArrayLike source) {
  const nb::handle value = source.object;
  if (array_in(value) == nullptr && !is_number(value)) {
    // Python's own numbers and sequences must fit the dtype, while arrays are cast.
    const bool listed = !is_array_like(value) && is_operand(value);
    const Array values = copy_of(value, listed ? std::optional(x.dtype()) : std::nullopt);
    return assign(x, indices_from(key, x.device()), values.to(x.device()));
  }
  assign(x, indices_from(key, x.device()), Operand(value));
}

Array windows(const Array& x, std::int64_t width, int axis) {
  const char* const name = "sliding_window_view";
  Shape shape = x.shape();
  Shape strides = x.strides();
  axis = detail::checked_axis(axis, x.rank(), name);
  if (width < 1 || width > shape[axis])
    fail<ValueError>(name, "a width of ", width, " does not fit an axis of length ", shape[axis]);
  shape[axis] -= width - 1;
  shape.push_back(width);
  strides.push_back(x.strides()[axis]);
  detail::checked_size(shape, x.dtype(), name);
  return detail::ArrayMaker::over(x.buffer(), x.dtype(), shape, strides, x.offset(), true);
}

void bind_indexing(nb::class_<Array>& array) {
  array.def("__len__", length)
      .def("__iter__",
           [](Self self) {
             const nb::dict builtins = nb::builtins();
             const nb::object rows = builtins["range"](length(*self.p));
             return nb::borrow<nb::typed<nb::iterator, Array>>(
                 builtins["map"](self.h.attr("__getitem__"), rows));
           })
      .def("__getitem__", indexed, "key"_a.none())
      .def("__setitem__", set_items, "key"_a.none(), "value"_a);
}

}  // namespace

void bind_array(nb::module_& module, nb::class_<Array>& array) {
  bind_dtype(module);
  array
      .def_prop_ro(
          "shape",
          [](const Array& x) {
            return nb::borrow<nb::typed<nb::tuple, int, nb::ellipsis>>(tuple_of(x.shape()));
          },
          "The length of each axis.")
      .def_prop_ro("ndim", &Array::rank, "The number of axes.")
      .def_prop_ro("size", &Array::size, "The number of elements.")
      .def_prop_ro(
          "dtype", [](const Array& x) { return NamedDType{x.dtype()}; }, "The elements' type.")
      .def_prop_ro(
          "device", [](const Array& x) { return name_of(x.device()); },
          "Where the elements lie: 'cpu' or 'cuda:N'.")
      .def_prop_ro("read_only", &Array::read_only,
                   "Whether writes are refused, as for a read-only import or a broadcast.")
      .def_prop_ro("T", transpose, "A view with the axes in reverse order.")
      .def_prop_ro(
          "mT", [](const Array& x) { return swapaxes(x, -1, -2); },
          "A view with the last two axes swapped.");
  array
      .def(
          "to", [](const Array& x, DeviceLike device) { return x.to(device); }, "device"_a,
          "The array if it is on that device, and otherwise a copy there. It does not wait.")
      .def(
          "reshape",
          [](const Array& x, const nb::args& shape) {
            return reshape(x, ShapeLike{{shape.size() == 1 ? shape[0].ptr() : shape.ptr()}});
          },
          "shape"_a, "As plait.reshape. The extents may be given one by one.")
      .def("_windows", windows)
      .def("_as_read_only", [](const Array& x) {
        return detail::ArrayMaker::over(x.buffer(), x.dtype(), x.shape(), x.strides(), x.offset(),
                                        true);
      });
  bind_signs(array);
  bind_indexing(array);
  bind_values(array);
  install_shortcuts(array);
}

}  // namespace plait::python
