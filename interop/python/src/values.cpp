// What waits for an array's values: numbers, NumPy arrays, text and pickles.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "bindings.h"
#include "conversions.h"
#include "plait/engine/detail/in_place.h"

namespace plait::python {
namespace {

using namespace nb::literals;

nb::object as_numpy(Self self, nb::handle dtype, std::optional<bool> copy) {
  if (copy != false) return call(numpy().attr("asarray"), numpy_copy(*self.p), dtype);
  try {
    return call(numpy().attr("asarray"),
                call(numpy().attr("from_dlpack"), self.h, "copy"_a = false), dtype,
                "copy"_a = false);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    throw ValueError(nb::str(error.value()).c_str());  // As NumPy's protocol has it.
  }
}

// A message need not be UTF-8.
nb::object in_brackets(const std::string& message) {
  const nb::bytes text(message.data(), message.size());
  return nb::str("<{}>").format(text.attr("decode")("utf-8", "backslashreplace"));
}

// Waits for pending writes, and is empty unless they failed. To wait for the array itself would
// count as reporting the failure, after which `wait_all` and the exit would not mention it.
std::string peek_at_failure(const Array& x) {
  const auto message_in = [](const std::exception_ptr& thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const OpError& failure) {
      return message_of(failure);
    }
    return std::string();
  };
  Engine& engine = default_engine();
  const std::array access = {reads(x)};
  if (const detail::InPlace own(engine, access); own) return message_in(own.failure(false));
  const Var seen = engine.var();
  engine.wait(seen);  // Where a wait is refused, nothing is pushed.
  const auto message = std::make_shared<std::string>();  // Ctrl-C may end the wait first.
  const auto peek = [=](Context& context) { *message = message_in(context.failure()); };
  // On this lane it need not queue for a worker.
  engine.push({reads(x), writes(seen)}, peek,
              {.name = "repr", .lane = Lane::blocking, .always = true}, {});
  engine.wait(seen);
  return *message;
}

// Empty if the values can be read.
std::string why_no_values(const Array& x) {
  try {
    return peek_at_failure(x);
  } catch (const Error& error) {
    return std::string("not available: ") + error.what();
  }
}

// Debuggers, logs and exceptions call this, so it says why it has no values instead of raising.
nb::str describe(const Array& x) {
  const std::string reason = why_no_values(x);
  const nb::object values = reason.empty() ? call(numpy().attr("array2string"), numpy_copy(x),
                                                  "separator"_a = ", ", "prefix"_a = "Array(")
                                           : in_brackets(reason);
  const bool shows_shape = reason.empty() && (x.size() != 0 || x.rank() == 1);
  std::string form = "Array({0}";
  if (!shows_shape) form += ", shape={2}";
  form += x.device().is_cpu() ? ", dtype={1})" : ", dtype={1}, device='{3}')";
  return nb::str(form.c_str())
      .format(values, detail::info(x.dtype()).name, tuple_of(x.shape()), name_of(x.device()));
}

}  // namespace

void bind_values(nb::class_<Array>& array) {
  array
      .def("numpy", numpy_copy, nb::sig("def numpy(self) -> NDArray[typing.Any]"),
           "Waits, and returns a copy as a NumPy array. bfloat16 becomes float32.")
      .def("__array__", as_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) "
                   "-> NDArray[typing.Any]"),
           "Waits, and returns a copy; with copy=False, a view shared through DLPack.")
      .def("item", item, nb::sig("def item(self) -> typing.Any"),
           "Waits, and returns the only element as a Python number.")
      .def(
          "tolist", [](const Array& x) { return numpy_copy(x).attr("tolist")(); },
          nb::sig("def tolist(self) -> typing.Any"), "Waits, and returns nested lists of numbers.")
      .def("__contains__",
           [](const Array& x, ArrayLike value) {
             return any(equal(x, Operand(value.object))).item<bool>();
           })
      .def("__bool__", [](const Array& x) { return nb::bool_(item(x)); })
      .def("__int__", [](const Array& x) { return nb::int_(item(x)); })
      .def("__float__", [](const Array& x) { return nb::float_(item(x)); })
      .def(
          "__complex__", [](const Array& x) { return nb::builtins()["complex"](item(x)); },
          nb::sig("def __complex__(self) -> complex"))
      .def("__index__", [](const Array& x) { return nb::int_(numpy_copy(x).attr("__index__")()); })
      .def("__format__",
           [](const Array& x, const nb::str& format) {
             return nb::str(call(numpy_copy(x).attr("__format__"), format));
           })
      .def("__str__", [](const Array& x) { return nb::str(call(numpy_copy(x).attr("__str__"))); })
      .def("__repr__", describe)
      .def("_has_values", [](const Array& x) { return why_no_values(x).empty(); })
      .def("__reduce__", [](const Array& x) -> nb::object {
        return nb::make_tuple(
            nb::module_::import_("plait").attr("_unpickle"),
            nb::make_tuple(numpy_copy(x), NamedDType{x.dtype()}, name_of(x.device())));
      });
}

}  // namespace plait::python
