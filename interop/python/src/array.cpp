// An array's layout and views.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <array>
#include <optional>

#include "bindings.h"
#include "conversions.h"
#include "memory_order.h"
#include "numbers.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

// `shape`, `setflags` and `resize` change the Python object itself, which a pending body may have
// as an argument. So they first wait for all earlier uses, as a write does. A body that has
// declared or made the array is in its turn already.
void wait_before_change(const Array& x) {
  const std::array access = {access_of(x, Mode::write)};
  if (const detail::InlineExecution own(x.engine(), access); own || own.forbids_push()) return;
  if (detail::may_wait()) x.engine().acquire(access, {}).release();
}

void set_shape(Array& x, ShapeLike shape) {
  if (!is_lazy_number(x)) wait_before_change(x);  // First, since an earlier body may resize `x`.
  const Array view = reshape(x, shape);
  if (is_lazy_number(x) || view.buffer() != x.buffer())
    throw nb::attribute_error("shape: this array cannot change in place; use reshape");
  x = view;
}

void set_writable(Array& x, bool writable) {
  if (writable != x.read_only()) return;
  const detail::Memory& memory = detail::memory_of(x.buffer());
  if (writable &&
      (memory.read_only() || memory.frozen() || detail::may_repeat(x.shape(), x.strides())))
    fail<ValueError>("setflags",
                     "the array is a read-only import or a number, or repeats elements");
  wait_before_change(x);
  detail::ArrayMaker::set_read_only(x, !writable);
}

void become(Array& x, const Array& other) {
  wait_before_change(x);
  x = other;
}

// A view of the whole buffer. Unset if `x` is the whole buffer, in row-major order.
std::optional<Array> base_of(const Array& x) {
  const auto count = static_cast<std::int64_t>(x.buffer().size()) / item_size(x.dtype());
  if (x.contiguous() && x.size() == count) return {};
  return detail::ArrayMaker::view(x, {count}, {1}, 0);
}

}  // namespace

void bind_array(nb::module_& module, nb::class_<Array>& array) {
  bind_dtype(module);
  bind_rows(module);
  array
      .def_prop_rw(
          "shape",
          [](const Array& x) {
            return nb::borrow<nb::typed<nb::tuple, int, nb::ellipsis>>(tuple_of(x.shape()));
          },
          set_shape, "The length of each axis.")
      .def_prop_ro("ndim", &Array::rank, "The number of axes.")
      .def_prop_ro("size", &Array::size, "The number of elements.")
      .def_prop_ro(
          "dtype",
          [](const Array& x) {
            return x.dtype() == DType::bfloat16 ? nb::cast(NamedDType{x.dtype()})
                                                : numpy_dtype(x.dtype());
          },
          nb::for_getter(nb::sig("def dtype(self) -> typing.Any")),
          "The elements' type: NumPy's dtype, or else plait.bfloat16.")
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
      .def_prop_ro("base", base_of,
                   "None, or all of the memory on one axis if this is a view of it.")
      .def_prop_ro("_is_contiguous", &Array::contiguous)
      .def_prop_ro("_is_row_major", is_row_major)
      .def_prop_ro("_is_number", is_lazy_number)
      .def(
          "_standard_copy", [](const Array& x) { return wrap_standard_result(copy(x)); },
          nb::sig("def _standard_copy(self) -> Array"))
      .def("_read_only_view", [](const Array& x) { return detail::with_read_only(x, true); })
      .def("_set_writable", set_writable)
      .def("_become", become);
  bind_values(array);
}

}  // namespace plait::python
