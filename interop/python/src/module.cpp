// The module's start, and C++ exceptions as Python's.

#include <nanobind/nanobind.h>

#include <exception>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "backlog.h"
#include "bindings.h"
#include "conversions.h"
#include "interpreter.h"
#include "numbers.h"
#include "numpy_api.h"
#include "numpy_memory.h"
#include "plait/c_api.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/layout.h"
#include "slots.h"

namespace plait::python {
namespace {

constinit PyObject* error_type = nullptr;
constinit PyObject* cancelled_type = nullptr;

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

PyObject* natural_type(const std::exception& error) {
  if (is<IndexError>(error)) return PyExc_IndexError;
  if (is<detail::OutOfRange>(error)) return PyExc_OverflowError;
  if (is<ValueError>(error)) return PyExc_ValueError;
  if (is<TypeError>(error)) return PyExc_TypeError;
  if (is<BufferError>(error)) return PyExc_BufferError;
  if (is<FileError>(error)) return PyExc_OSError;
  if (is<MemoryError>(error) || is<std::bad_alloc>(error)) return PyExc_MemoryError;
  return is<Cancelled>(error) ? cancelled_type : error_type;
}

// A message may quote a file's name or contents, which need not be UTF-8.
void set_error(PyObject* type, const std::string& message) {
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(type, text.ptr());
}

void raise_failure(const OpError& failure) {
  try {
    std::rethrow_exception(failure.cause());
  } catch (const Raised& raised) {
    const nb::object exception = raised.take(failure.others());
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (const std::exception& cause) {
    std::string message = message_of(failure);
    if (const std::source_location site = failure.site(); site.line() != 0)
      message +=
          "; it was called at " + std::string(site.file_name()) + ':' + std::to_string(site.line());
    set_error(natural_type(cause), message);
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  if (!thrown) sleep_forever();  // Not a C++ exception: the unwinding of `may_take_gil`.
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted&) {
    return;
  } catch (const OpError& failure) {
    raise_failure(failure);
  } catch (const Error& error) {
    set_error(natural_type(error), error.what());
  }
}

// Sets an attribute that `setattr` refuses. No other module shares this one's types, nor the types
// of its functions.
void add_to_type(const nb::type_object& type, const char* name, nb::handle value) {
  auto* const native = reinterpret_cast<PyTypeObject*>(type.ptr());
  nb::handle(native->tp_dict)[name] = value;
  PyType_Modified(native);
}

// Python's programs cannot see a variable's version, so their buffers may be recycled.
template <PyObject*& type>
void recycle_on_deallocation() {
  static constinit destructor nanobinds = nullptr;
  const destructor recycling = [](PyObject* self) {
    if (nb::inst_ready(self)) detail::ArrayMaker::recycle(*nb::inst_ptr<Array>(self));
    nanobinds(self);
  };
  nanobinds = std::exchange(reinterpret_cast<PyTypeObject*>(type)->tp_dealloc, recycling);
}

void bind_process(nb::module_& module) {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  attach_interpreter(nb::cast<unsigned long>(main.attr("ident")));
  module.def("_drain", [] { detail::drain_at_exit(); });
  module.def("_print_failures", detail::print_unreported_failures);
  module.def("_before_exit", [] { before_exit(); });
  module.def("_before_fork", [] { before_fork(); });
  module.def("_after_fork", [](bool child) {
    after_fork(child);
    if (child) forget_backlog();
  });
  module.def("_pending", detail::pending_in_engines);
}

}  // namespace

std::string message_of(const OpError& failure) {
  try {
    std::rethrow_exception(failure.cause());
  } catch (const std::exception& cause) {
    std::string message = "operation '" + failure.operation() + "' failed: " + cause.what();
    if (failure.others() != 0) {
      message += " (and " + std::to_string(failure.others()) + " more failed)";
    }
    return message;
  }
}

nb::object exception_for(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const OpError& error) {
  raise_failure(error);
  return nb::borrow(nb::python_error().value());
}

void restore_as_python_error(const std::exception_ptr& thrown) {
  const nb::object function = nb::cpp_function([&] { std::rethrow_exception(thrown); });
  Py_XDECREF(PyObject_CallNoArgs(function.ptr()));
}

SharedObject share(nb::object object) {
  return {object.release().ptr(), [](PyObject* shared) {
            dispose_with_gil([](void* last) { Py_DecRef(static_cast<PyObject*>(last)); }, shared);
          }};
}

}  // namespace plait::python

NB_MODULE(_core, module) {
  using namespace plait::python;
  nb::set_leak_warnings(false);  // What the engine holds at exit is left on purpose.
  error_type = PyErr_NewExceptionWithDoc(
      "plait._core.Error", "Misuse of the engine, or a failure with no more natural type.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(error_type);
  cancelled_type = PyErr_NewExceptionWithDoc(
      "plait._core.Cancelled", "An operation was cancelled. A body raises it to end as cancelled.",
      error_type, nullptr);
  module.attr("Cancelled") = nb::handle(cancelled_type);
  module.attr("_version") = plait_version();
  nb::register_exception_translator(translate);

  import_numpy();
  make_numpy_allocator();
  std::vector<PyType_Slot> slots;
  add_index_slots(slots);
  add_operator_slots(slots);
  add_value_slots(slots);
  slots.emplace_back();
  nb::class_<plait::Array> array(
      module, "Array", nb::is_weak_referenceable(), nb::pooled(), nb::type_slots(slots.data()),
      nb::sig("class Array(plait._methods.Methods)"),
      "A strided view of memory that the engine orders. Operators return at once; whatever needs "
      "the values waits for them, and raises their failure.");
  array_type = array.ptr();
  bind_array(module, array);
  bind_creation(module);
  bind_function(module, array);
  bind_number(module, array);
  recycle_on_deallocation<array_type>();
  recycle_on_deallocation<number_type>();
  reinterpret_cast<PyTypeObject*>(array_type)->tp_flags &= ~Py_TPFLAGS_BASETYPE;  // It has its one.
  bind_operators(module);
  bind_files(module);
  bind_random(module);
  bind_sharing(module, array);
  bind_tiles(module);
  bind_engine(module);
  bind_bodies(module);
  bind_futures(module);
  bind_mpi(module);
  bind_process(module);
  module.def("_add_to_type", add_to_type, nb::arg(), nb::arg(), nb::arg().none());
}
