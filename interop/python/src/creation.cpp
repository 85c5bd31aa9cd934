// New arrays, from Python's values.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "bindings.h"
#include "conversions.h"
#include "elementwise.h"
#include "memory_order.h"
#include "numbers.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::fail;
using std::int64_t;
using namespace nb::literals;

Array as_array(nb::handle object, DTypeLike dtype, DeviceLike device, std::optional<bool> copy) {
  const Array* given = array_in(object);
  if (given == nullptr && copy != false)
    return copy_of(object, dtype.if_given(), device.if_given());
  if (!given && !nb::hasattr(object, "__dlpack__")) {
    if (PyObject_CheckBuffer(object.ptr()) != 0)
      return as_array(numpy().attr("asarray")(nb::builtins()["memoryview"](object)), dtype, device,
                      copy);
    fail<ValueError>("asarray", "a ", nb::inst_name(object).c_str(),
                     " cannot be shared; allow a copy");
  }
  Array array = given ? ArrayLike{{object}}
                      : import_from(object, {.copy = false}, {device.if_given(), false});
  const DType wanted = dtype.value_or(array.dtype());
  const bool is_number = given != nullptr && is_lazy_number(*given);
  if (wanted == array.dtype() && copy != true && !is_number) return array;
  if (copy == false && is_number) fail<ValueError>("asarray", "a number needs a copy");
  if (copy == false) fail<ValueError>("asarray", array.dtype(), " to ", wanted, " needs a copy");
  return in_order_of(array, [&](const Array& x) { return cast_as_numpy(x, wanted); });
}

nb::typed<nb::object, Array> as_array_on(nb::handle object, DTypeLike dtype, DeviceLike device,
                                         std::optional<bool> copy) {
  const Array* given = array_in(object);
  const bool itself = given != nullptr && copy != true && !is_lazy_number(*given) &&
                      dtype.value_or(given->dtype()) == given->dtype() &&
                      device.value_or(given->device()) == given->device();
  if (itself) return nb::borrow<nb::typed<nb::object, Array>>(object);
  const bool leaves =
      given != nullptr && Placement(device.value_or(given->device())).device() != given->device();
  const Array array = as_array(object, dtype, device,
                               leaves && copy == true ? std::nullopt : copy);  // One copy will do.
  return nb::borrow<nb::typed<nb::object, Array>>(
      wrap(moved(array, device.value_or(array.device()), copy, "asarray")));
}

// `asarray`, which leaves to NumPy what no array can hold.
nb::object try_as_array(nb::handle object, DTypeLike dtype, DeviceLike device,
                        std::optional<bool> copy) {
  const bool listed = PyList_CheckExact(object.ptr()) || PyTuple_CheckExact(object.ptr());
  if (!dtype.object.is_none() || !device.object.is_none())
    return as_array_on(object, dtype, device, copy);
  if (listed && copy != false) {
    const nb::object values = numpy_values(object);
    return can_hold(values) ? wrap(copy_of(values)) : values;
  }
  if (PyArray_Check(object.ptr()) && !can_hold(object)) return nb::borrow(Py_NotImplemented);
  return as_array_on(object, dtype, device, copy);
}

// A lazy number stays one.
nb::object converted(ArrayLike given, DTypeLike dtype) {
  const Array x = given;
  const DType wanted = dtype.value_or(x.dtype());
  Array result = in_order_of(x, [&](const Array& each) { return cast_as_numpy(each, wanted); });
  const Array* const original = array_in(given.object);
  return original != nullptr && is_lazy_number(*original) ? wrap_result(std::move(result))
                                                          : wrap(std::move(result));
}

// NumPy's own scalars have a dtype, and it converts them by other rules.
Scalar fill_value(NumberLike value, Device device, DType dtype) {
  const bool plain = is_number(value.object) && Scalar(value).dtype() != DType::uint64;
  if (!plain && device.is_cpu() && dtype != DType::bfloat16)
    fail<TypeError>("full", "expected a bool, int, float or complex");
  return value;
}

// Whether the object is a list or tuple of arrays that NumPy would join as Plait does. It keeps
// their order in memory, and promotes three dtypes together and not in pairs.
bool join_as_in_numpy(nb::handle arrays) {
  if (!PyList_CheckExact(arrays.ptr()) && !PyTuple_CheckExact(arrays.ptr())) return false;
  bool row_major = true;
  bool beyond_numpy = false;
  unsigned dtypes = 0;
  for (const nb::handle item : arrays) {
    const Array* const x = array_in(item);
    if (x == nullptr) return false;
    row_major = row_major && is_row_major(*x);
    beyond_numpy = beyond_numpy || !numpy_can_view(*x);
    dtypes |= 1U << static_cast<unsigned>(x->dtype());
  }
  return dtypes != 0 && std::popcount(dtypes) < 3 && (row_major || beyond_numpy);
}

// The array must not be empty.
Array rolled(const Array& x, int64_t shift, int axis) {
  const int64_t extent = x.shape()[detail::checked_axis(axis, x.rank(), "roll")];
  const int64_t cut = (extent - shift % extent) % extent;
  return concat({slice(x, {.start = cut}, axis), slice(x, {.stop = cut}, axis)}, axis);
}

}  // namespace

void bind_creation(nb::module_& module) {
  const auto dtype = "dtype"_a = nb::none();
  const auto device = "device"_a = nb::none();
  module.def("asarray", as_array_on, "obj"_a.none(), dtype, nb::kw_only(), device,
             "copy"_a = nb::none(),
             "An array of a number, nested sequences or any library's array.\n\nAn Array is "
             "shared unless copy=True. Anything else is copied unless copy=False.");

  module.def("_asarray", try_as_array, "a"_a.none(), dtype, device, "copy"_a = nb::none());

  struct Maker {
    const char* name;
    Array (*make)(const Shape&, DType, Placement);
    std::string contents;
  };
  for (const Maker& maker : {Maker{"empty", empty, "unspecified values"},
                             Maker{"zeros", zeros, "zeros"}, Maker{"ones", ones, "ones"}}) {
    module.def(
        maker.name,
        [make = maker.make](ShapeLike shape, DTypeLike type, DeviceLike on) {
          return make(shape, type.value_or(DType::float64), on.value_or({}));
        },
        "shape"_a, dtype, nb::kw_only(), device,
        ("An array of " + maker.contents + ", by default float64.").c_str());
    module.def((std::string(maker.name) + "_like").c_str(),
               [make = maker.make](ArrayLike like, DTypeLike type, DeviceLike on) {
                 const Array x = like;
                 return in_order_of(x, [&](const Array& model) {
                   return make(model.shape(), type.value_or(x.dtype()), on.value_or(x.device()));
                 });
               },
               "x"_a, dtype, nb::kw_only(), device,
               ("An array of " + maker.contents + ", shaped like x.").c_str());
  }
  module.def(
      "full",
      [](ShapeLike shape, NumberLike value, DTypeLike type, DeviceLike on) {
        const Device where = on.value_or({});
        return full(shape, fill_value(value, where, type.value_or({})), type.if_given(), where);
      },
      "shape"_a, "fill_value"_a, dtype, nb::kw_only(), device,
      "An array with one value throughout.");
  module.def(
      "full_like",
      [](ArrayLike like, NumberLike value, DTypeLike type, DeviceLike on) {
        const Array x = like;
        const DType wanted = type.value_or(x.dtype());
        const Device where = on.value_or(x.device());
        const Scalar number = fill_value(value, where, wanted);
        return in_order_of(
            x, [&](const Array& model) { return full(model.shape(), number, wanted, where); });
      },
      "x"_a, "fill_value"_a, dtype, nb::kw_only(), device,
      "An array with one value throughout, shaped like x.");
  module.def(
      "arange",
      [](NumberLike start, NumberLike stop, NumberLike step, DTypeLike type, DeviceLike on) {
        if (stop.object.is_none()) return arange(0, start, step, type.if_given(), on.value_or({}));
        return arange(start, stop, step, type.if_given(), on.value_or({}));
      },
      "start"_a, "stop"_a = nb::none(), "step"_a = 1, dtype, nb::kw_only(), device,
      "start, start + step and so on, short of stop. With one bound, it starts at 0.");
  module.def(
      "linspace",
      [](double start, double stop, int64_t num, DTypeLike type, DeviceLike on, bool endpoint) {
        return linspace(start, stop, num, {endpoint, type.value_or(DType::float64)},
                        on.value_or({}));
      },
      "start"_a, "stop"_a, "num"_a = 50, nb::kw_only(), dtype, device, "endpoint"_a = true,
      "num evenly spaced values from start to stop.");
  module.def(
      "eye",
      [](int64_t rows, std::optional<int64_t> cols, int64_t k, DTypeLike type, DeviceLike on) {
        return eye(rows, {.cols = cols, .k = k, .dtype = type.value_or(DType::float64)},
                   on.value_or({}));
      },
      "n_rows"_a, "n_cols"_a = nb::none(), nb::kw_only(), "k"_a = 0, dtype, device,
      "A matrix with ones on diagonal k and zeros elsewhere.");
  module.def("_join_as_in_numpy", join_as_in_numpy, "arrays"_a.none());
  module.def("_rolled", rolled);
  module.def("_converted", converted, "x"_a, dtype,
             nb::sig("def _converted(x: object, dtype: object = None) -> Array"));
}

}  // namespace plait::python
