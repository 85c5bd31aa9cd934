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
#include "numbers.h"
#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/detail/message.h"
#include "slots.h"
#include "views.h"

namespace plait::python {
namespace {

using detail::fail;
using namespace nb::literals;

// For a use that ends before the call returns.
nb::object values_of(const Array& x) {
  if (is_lazy_number(x)) return value_of(x);
  return numpy_can_view(x) ? shared_view(x, Mode::read) : numpy_copy(x);
}

// NumPy tries the buffer protocol first, and drops its error, even Ctrl-C's. It goes on to
// `__array_interface__`, which raises that again.
constinit thread_local PyObject* dropped_interrupt = nullptr;

nb::object as_numpy(const Array& x, nb::handle dtype, std::optional<bool> copy) {
  if (!numpy_can_view(x) && copy == false)
    fail<ValueError>("__array__", "NumPy cannot view ", x.dtype(), " on ", name_of(x.device()),
                     "; allow a copy");
  if (copy == true) return call(numpy().attr("asarray"), numpy_copy(x), dtype);
  const nb::object values = numpy_can_view(x) ? shared_view(x, Mode::write) : read_only_copy(x);
  return call(numpy().attr("asarray"), values, dtype, "copy"_a = copy);
}

nb::dict array_interface(const Array& x) {
  if (PyObject* const interrupt = std::exchange(dropped_interrupt, nullptr)) {
    PyErr_SetObject(nb::handle(interrupt).type().ptr(), nb::steal(interrupt).ptr());
    nb::raise_python_error();
  }
  if (!numpy_can_view(x)) throw nb::attribute_error("NumPy cannot view this array's memory");
  const nb::object view = shared_view(x, Mode::write);
  auto layout = nb::cast<nb::dict>(view.attr("__array_interface__"));
  layout["view"] = view;  // The memory is shared for as long as the dict lives.
  return layout;
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  Py_CLEAR(dropped_interrupt);
  return guarded(-1, [&] {
    const Array& x = self_array(self);
    if (!numpy_can_view(x))
      fail<BufferError>("buffer", x.dtype(), " on ", name_of(x.device()), " has none; use numpy()");
    try {
      return PyObject_GetBuffer(shared_view(x, Mode::write).ptr(), buffer, flags);
    } catch (const Interrupted&) {
      nb::python_error error;
      dropped_interrupt = error.value().inc_ref().ptr();
      error.restore();
      return -1;
    }
  });
}

// What Python's conversions see. NumPy has the rules for an array that has axes.
nb::object convertible(PyObject* self) {
  const Array& x = self_array(self);
  return x.rank() == 0 ? value_of(x) : values_of(x);
}

template <unaryfunc convert>
PyObject* converted(PyObject* self) {
  return guarded([&] { return checked(convert(convertible(self).ptr())); });
}

int as_bool(PyObject* self) {
  return guarded(-1, [&] {
    if (const Array& x = self_array(self); x.size() > 1)
      fail<ValueError>("bool", "the truth of an array of shape ", x.shape(),
                       " is ambiguous; use any() or all()");
    return PyObject_IsTrue(convertible(self).ptr());
  });
}

PyObject* as_index(PyObject* self) {
  return guarded([&] {
    // Libraries try this on anything, so it must not wait to refuse.
    if (const Array& x = self_array(self); x.rank() != 0 || !is_integral(x.dtype()))
      fail<TypeError>("index", "only an integer without axes is one, not ", x.dtype(), ' ',
                      x.shape());
    return checked(PyNumber_Index(convertible(self).ptr()));
  });
}

Py_hash_t hash(PyObject* self) {
  return guarded<Py_hash_t>(-1, [&] {
    const Array& x = self_array(self);
    return is_lazy_number(x) ? PyObject_Hash(value_of(x).ptr()) : PyObject_HashNotImplemented(self);
  });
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
  if (const detail::InlineExecution own(engine, access); own) return message_in(own.failure(false));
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

// A broadcast may have more elements than memory holds, so a copy repeats them as it does.
nb::object printable(const Array& x) {
  if (numpy_can_view(x)) return shared_view(x, Mode::read);
  Array distinct = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides()[axis] == 0) distinct = slice(distinct, {0, 1}, axis);
  }
  return numpy().attr("broadcast_to")(numpy_copy(distinct), tuple_of(x.shape()));
}

// Debuggers, logs and exceptions call this, so it says why it has no values instead of raising.
nb::str describe(const Array& x) {
  const std::string reason = why_no_values(x);
  if (reason.empty() && is_lazy_number(x) && numpy_can_view(x)) return nb::repr(value_of(x));
  const nb::object values = reason.empty() ? call(numpy().attr("array2string"), printable(x),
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

void add_value_slots(std::vector<PyType_Slot>& slots) {
  slots.insert(slots.end(), {slot(Py_bf_getbuffer, get_buffer), slot(Py_nb_bool, as_bool),
                             slot(Py_nb_float, converted<PyNumber_Float>),
                             slot(Py_nb_int, converted<PyNumber_Long>), slot(Py_nb_index, as_index),
                             slot(Py_tp_hash, hash)});
}

void bind_values(nb::class_<Array>& array) {
  array
      .def("numpy", numpy_copy, nb::sig("def numpy(self) -> NDArray[typing.Any]"),
           "Waits, and returns a copy as a NumPy array. bfloat16 becomes float32.")
      .def("__array__", as_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) "
                   "-> NDArray[typing.Any]"),
           "Waits, and returns a view that shares the memory. Where NumPy cannot have one, it is a "
           "read-only copy.")
      .def_prop_ro(
          "__array_interface__", array_interface,
          nb::for_getter(nb::sig("def __array_interface__(self) -> dict[str, typing.Any]")))
      .def(
          "item",
          [](const Array& x, const nb::args& index) { return values_of(x).attr("item")(*index); },
          nb::sig("def item(self, *index: typing.Any) -> typing.Any"),
          "Waits, and returns the only element, or that at an index, as a Python number.")
      .def(
          "tolist", [](const Array& x) { return values_of(x).attr("tolist")(); },
          nb::sig("def tolist(self) -> typing.Any"), "Waits, and returns nested lists of numbers.")
      .def(
          "__complex__", [](Self x) { return nb::builtins()["complex"](convertible(x.h.ptr())); },
          nb::sig("def __complex__(self) -> complex"))
      .def("__format__",
           [](const Array& x, const nb::str& format) {
             return nb::str(
                 call((is_lazy_number(x) ? value_of(x) : printable(x)).attr("__format__"), format));
           })
      .def("__str__",
           [](const Array& x) {
             return nb::str(call((is_lazy_number(x) ? value_of(x) : printable(x)).attr("__str__")));
           })
      .def("__repr__", describe)
      .def("_has_values", [](const Array& x) { return why_no_values(x).empty(); })
      .def("__reduce__", [](const Array& x) -> nb::object {
        if (is_lazy_number(x) && numpy_can_view(x)) return value_of(x).attr("__reduce__")();
        return nb::make_tuple(
            nb::module_::import_("plait").attr("_unpickle"),
            nb::make_tuple(numpy_copy(x), NamedDType{x.dtype()}, name_of(x.device())));
      });
}

}  // namespace plait::python
