// New arrays, from Python's values.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string>

#include "bindings.h"
#include "conversions.h"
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
  Array array = given ? *given : import_from(object, {.copy = false}, {device.if_given(), false});
  const DType wanted = dtype.value_or(array.dtype());
  if (wanted == array.dtype() && copy != true) return array;
  if (copy == false) fail<ValueError>("asarray", array.dtype(), " to ", wanted, " needs a copy");
  return astype(array, wanted);
}

Array as_array_on(nb::handle object, DTypeLike dtype, DeviceLike device, std::optional<bool> copy) {
  const Array* given = array_in(object);
  const bool leaves =
      given != nullptr && Placement(device.value_or(given->device())).device() != given->device();
  const Array array = as_array(object, dtype, device,
                               leaves && copy == true ? std::nullopt : copy);  // One copy will do.
  return moved(array, device.value_or(array.device()), copy, "asarray");
}

bool is_complex_number(nb::handle number) {
  return PyComplex_Check(number.ptr()) ||
         (nb::hasattr(number, "dtype") && nb::cast<bool>(numpy().attr("iscomplexobj")(number)));
}

std::complex<double> as_complex(nb::handle number) {
  const Py_complex value = PyComplex_AsCComplex(number.ptr());
  if (PyErr_Occurred() != nullptr) nb::raise_python_error();
  return {value.real, value.imag};
}

Array evenly_spaced(NumberLike start, NumberLike stop, int64_t num, DTypeLike type, DeviceLike on,
                    bool endpoint) {
  const auto ends = std::array{as_complex(start.object), as_complex(stop.object)};
  const Placement where = on.value_or({});
  if (!is_complex_number(start.object) && !is_complex_number(stop.object))
    return linspace(ends[0].real(), ends[1].real(), num, {endpoint, type.value_or(DType::float64)},
                    where);
  const Array reals = linspace(ends[0].real(), ends[1].real(), num, {endpoint}, where);
  const Array imaginaries = linspace(ends[0].imag(), ends[1].imag(), num, {endpoint}, where);
  return astype(reals + imaginaries * std::complex(0.0, 1.0), type.value_or(DType::complex128));
}

}  // namespace

void bind_creation(nb::module_& module) {
  const auto dtype = "dtype"_a = nb::none();
  const auto device = "device"_a = nb::none();
  module.def("asarray", as_array_on, "obj"_a, dtype, nb::kw_only(), device, "copy"_a = nb::none(),
             "An array of a number, nested sequences or any library's array.\n\nAn Array is "
             "shared unless copy=True. Anything else is copied unless copy=False.");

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
                 return make(x.shape(), type.value_or(x.dtype()), on.value_or(x.device()));
               },
               "x"_a, dtype, nb::kw_only(), device,
               ("An array of " + maker.contents + ", shaped like x.").c_str());
  }
  module.def(
      "full",
      [](ShapeLike shape, NumberLike value, DTypeLike type, DeviceLike on) {
        return full(shape, value, type.if_given(), on.value_or({}));
      },
      "shape"_a, "fill_value"_a, dtype, nb::kw_only(), device,
      "An array with one value throughout.");
  module.def(
      "full_like",
      [](ArrayLike like, NumberLike value, DTypeLike type, DeviceLike on) {
        const Array x = like;
        return full(x.shape(), value, type.value_or(x.dtype()), on.value_or(x.device()));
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
  module.def("linspace", evenly_spaced, "start"_a, "stop"_a, "num"_a = 50, nb::kw_only(), dtype,
             device, "endpoint"_a = true, "num evenly spaced values from start to stop.");
  module.def(
      "eye",
      [](int64_t rows, std::optional<int64_t> cols, int64_t k, DTypeLike type, DeviceLike on) {
        return eye(rows, {.cols = cols, .k = k, .dtype = type.value_or(DType::float64)},
                   on.value_or({}));
      },
      "n_rows"_a, "n_cols"_a = nb::none(), nb::kw_only(), "k"_a = 0, dtype, device,
      "A matrix with ones on diagonal k and zeros elsewhere.");
  module.def(
      "_promote", [](DTypeLike a, DTypeLike b) { return NamedDType{result_type(a, b)}; },
      "a"_a.none(), "b"_a.none());
}

}  // namespace plait::python
