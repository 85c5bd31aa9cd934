// `Function`: one of NumPy's functions or methods, which runs as Plait's operator where it can.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <forward_list>
#include <optional>
#include <string_view>
#include <vector>

#include "bindings.h"
#include "conversions.h"
#include "elementwise.h"
#include "fallback.h"
#include "memory_order.h"
#include "numbers.h"
#include "slots.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using namespace nb::literals;

// When Plait's own version is tried, and what it gives.
enum class Role : std::uint8_t {
  any,       // Always. It returns `NotImplemented` to leave a call to NumPy.
  array,     // If the first argument is an array, but no lazy number.
  computes,  // If the first is any array, and errors are not watched. It gives lazy numbers.
  matmul,    // The version is `try_matmul`, called directly.
  dot        // The version is `try_matmul`, for matrices and vectors alone.
};

struct Plan {
  nb::object name;
  nb::object numpys;  // The function, or else a method's name.
  Effects effects;
  std::optional<Elementwise> elementwise;
  nb::object own;
  Role role = Role::any;
  std::size_t most_positional = 0;
  std::size_t dtype_place = 0;
  nb::object keywords;
};

struct Function {
  PyObject header;
  vectorcallfunc call;
  PyObject* dict;
  Plan* plan;
};

constinit PyTypeObject* function_type = nullptr;
constinit PyObject* ufuncs = nullptr;  // From NumPy's to those that Plait has a version of.

const Plan& plan_of(PyObject* self) { return *reinterpret_cast<Function*>(self)->plan; }

nb::object try_elementwise(Elementwise id, const Arguments& arguments) {
  const auto arity =
      static_cast<std::size_t>(detail::elementwise_table.at(static_cast<std::size_t>(id)).arity);
  const std::span given = arguments.all();
  if (arguments.positional < arity || given.size() > arity + 1) return {};
  if (arguments.keywords() == 1 && !arguments.keyword_is(0, "out")) return {};
  PyObject* out = given.size() > arity ? given.back() : Py_None;
  if (PyTuple_CheckExact(out) && PyTuple_GET_SIZE(out) == 1) out = PyTuple_GET_ITEM(out, 0);
  return try_map(id, given.first(arity), out == Py_None ? nullptr : out);
}

// The argument `dtype`, or None.
DTypeLike dtype_among(const Plan& plan, const Arguments& arguments) {
  if (plan.dtype_place < arguments.positional) return {{arguments.values[plan.dtype_place]}};
  for (std::size_t i = 0; i < arguments.keywords(); ++i) {
    if (arguments.keyword_is(i, "dtype")) return {{arguments.values[arguments.positional + i]}};
  }
  return {{Py_None}};
}

// NumPy has ways of its own to make integers of reals, and to take a mean in most of them.
bool converts_as_numpy(const Array& x, std::optional<DType> dtype) {
  return !dtype || !is_integral(*dtype) || (dtype == DType::int64 && kind_letter(x.dtype()) != 'f');
}

// NumPy could only say that it knows no such device.
bool names_device(const Arguments& arguments) {
  for (std::size_t i = 0; i < arguments.keywords(); ++i) {
    const nb::handle value = arguments.values[arguments.positional + i];
    if (arguments.keyword_is(i, "device"))
      return !value.is_none() && value.not_equal(nb::str("cpu"));
  }
  return false;
}

// To find this out by an exception would take microseconds.
bool fits(const Plan& plan, const Arguments& arguments) {
  if (arguments.positional > plan.most_positional) return false;
  for (std::size_t i = 0; i < arguments.keywords(); ++i) {
    if (PySet_Contains(plan.keywords.ptr(), arguments.keyword(i)) != 1) return false;
    const bool has_out =
        arguments.values[arguments.positional + i] != Py_None && arguments.keyword_is(i, "out");
    if (has_out && plan.role == Role::computes) return false;
  }
  const DTypeLike dtype = dtype_among(plan, arguments);
  if (dtype.is_numpys_alone()) return false;
  if (plan.role == Role::any) return true;
  if (arguments.positional == 0) return false;
  const Array* const x = array_in(arguments.values[0]);
  if (x == nullptr) return is_tensor(arguments.values[0]) || names_device(arguments);
  if (!numpy_can_view(*x)) return true;
  if (plan.role == Role::array) return !is_lazy_number(*x);
  // The axes that NumPy's reduction leaves keep their order in memory, while ours are row-major.
  const bool may_leave_two_axes = x->rank() > 2 && arguments.all().size() > 1;
  if (may_leave_two_axes && !is_row_major(*x)) return false;
  return !errors_are_watched() && converts_as_numpy(*x, dtype.if_given());
}

// Whether the object is a matrix or a vector, for which `dot` is `matmul`.
bool is_matrix(nb::handle object) {
  const Array* const x = array_in(object);
  if (x == nullptr && !PyArray_CheckExact(object.ptr())) return false;
  const int rank = x != nullptr ? x->rank() : PyArray_NDIM(as_ndarray(object));
  return rank == 1 || rank == 2;
}

nb::object try_product(Role role, const Arguments& arguments) {
  const std::span given = arguments.all();
  if (arguments.positional != 2 || given.size() != 2) return {};
  if (role == Role::dot && !std::ranges::all_of(given, is_matrix)) return {};
  return try_matmul(given[0], given[1]);
}

nb::object try_own(const Plan& plan, const Arguments& arguments) {
  if (plan.role == Role::dot || plan.role == Role::matmul) return try_product(plan.role, arguments);
  if (plan.elementwise) {
    if (nb::object result = try_elementwise(*plan.elementwise, arguments)) return result;
  }
  if (!plan.own || !fits(plan, arguments)) return {};
  nb::object result = unless_refused(
      [&] {
        return checked(PyObject_Vectorcall(plan.own.ptr(), arguments.values, arguments.positional,
                                           arguments.names));
      },
      [&] { return beyond_numpy(arguments.all()) || names_device(arguments); });
  if (result.ptr() == Py_NotImplemented) return {};
  const Array* const made = result && plan.role == Role::computes ? array_in(result) : nullptr;
  if (made == nullptr || made->rank() != 0 || result.type().is(number_type)) return result;
  return wrap_result(Array(*made));
}

nb::object call_as_numpy(nb::handle name, nb::handle callee, const Arguments& arguments,
                         Effects effects) {
  return call_numpy(name, arguments, effects, [&](PyObject* const* values) {
    const auto how =
        PyUnicode_Check(callee.ptr()) ? PyObject_VectorcallMethod : PyObject_Vectorcall;
    return how(callee.ptr(), values, arguments.positional, arguments.names);
  });
}

nb::object call_as_planned(const Plan& plan, const Arguments& arguments) {
  if (PyUnicode_Check(plan.numpys.ptr()) && arguments.positional == 0)
    throw TypeError("a method needs an array");
  if (nb::object result = try_own(plan, arguments)) return result;
  return call_as_numpy(plan.name, plan.numpys, arguments, plan.effects);
}

PyObject* call_function(PyObject* self, PyObject* const* values, std::size_t count,
                        PyObject* names) {
  const Arguments arguments = {values, static_cast<std::size_t>(PyVectorcall_NARGS(count)), names};
  return guarded([&] { return call_as_planned(plan_of(self), arguments); });
}

// `x.__array_ufunc__(ufunc, method, *inputs, **keywords)`. Any library may have made the ufunc.
PyObject* call_ufunc(PyObject* /*self*/, PyObject* const* values, Py_ssize_t count,
                     PyObject* names) {
  return guarded([&] {
    if (count < 2 || !PyUnicode_Check(values[1]))
      throw TypeError("__array_ufunc__: expected a ufunc and a method");
    const Arguments arguments = {values + 2, static_cast<std::size_t>(count - 2), names};
    const nb::handle ufunc = values[0];
    const auto method_is = [&](const char* name) {
      return PyUnicode_CompareWithASCIIString(values[1], name) == 0;
    };
    if (method_is("__call__")) {
      if (PyObject* const ours = PyDict_GetItemWithError(ufuncs, ufunc.ptr()))
        return call_as_planned(plan_of(ours), arguments);
      PyErr_Clear();
      return call_as_numpy(ufunc, ufunc, arguments, {});
    }
    const nb::object method = ufunc.attr(values[1]);
    return call_as_numpy(method, method, arguments,
                         {.in_place = method_is("at") ? 0 : Effects::never});
  });
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  // It does what NumPy's own would as an attribute of a class, where a ufunc is no method.
  const nb::handle numpys = plan_of(self).numpys;
  const bool binds =
      instance != nullptr && instance != Py_None &&
      (PyUnicode_Check(numpys.ptr()) || Py_TYPE(numpys.ptr())->tp_descr_get != nullptr);
  return binds ? PyMethod_New(self, instance) : Py_NewRef(self);
}

void destroy(PyObject* self) {
  auto* const function = reinterpret_cast<Function*>(self);
  PyTypeObject* const type = Py_TYPE(self);
  delete function->plan;
  Py_XDECREF(function->dict);
  type->tp_free(self);
  Py_DECREF(type);
}

Role role_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> names = {"any", "array", "computes", "matmul", "dot"};
  return static_cast<Role>(std::ranges::find(names, name) - names.begin());
}

nb::object make_function(const nb::str& name, const nb::object& numpys,
                         std::optional<std::size_t> out, std::optional<std::size_t> in_place,
                         std::size_t unread, bool shuffles,
                         std::optional<std::string_view> elementwise, const nb::object& own,
                         std::string_view role, std::size_t most_positional,
                         std::size_t dtype_place, const nb::frozenset& keywords) {
  nb::object made = checked(PyType_GenericAlloc(function_type, 0));
  auto* const function = reinterpret_cast<Function*>(made.ptr());
  function->call = call_function;
  function->plan =
      new Plan{name,
               numpys,
               {out.value_or(Effects::never), in_place.value_or(Effects::never), unread, shuffles},
               elementwise ? detail::find_elementwise(*elementwise) : std::nullopt,
               own.is_none() ? nb::object() : own,
               role_named(role),
               most_positional,
               dtype_place,
               keywords};
  return made;
}

}  // namespace

void bind_function(nb::module_& module, nb::class_<Array>& array) {
  static std::array members = {
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, call), READONLY, nullptr},
      PyMemberDef{"__dictoffset__", T_PYSSIZET, offsetof(Function, dict), READONLY, nullptr},
      PyMemberDef{}};
  static std::array attributes = {
      PyGetSetDef{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
      PyGetSetDef{}};
  std::array slots = {slot(Py_tp_call, PyVectorcall_Call),
                      slot(Py_tp_descr_get, bind_to),
                      slot(Py_tp_dealloc, destroy),
                      PyType_Slot{Py_tp_members, members.data()},
                      PyType_Slot{Py_tp_getset, attributes.data()},
                      PyType_Slot{}};
  PyType_Spec spec = {
      "plait._core._Function", sizeof(Function), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  const nb::object type = checked(PyType_FromSpec(&spec));
  function_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("_Function") = type;
  ufuncs = nb::dict().release().ptr();
  module.attr("_ufuncs") = nb::handle(ufuncs);
  module.def("_function", make_function, "name"_a, "numpys"_a, "out"_a.none(), "in_place"_a.none(),
             "unread"_a, "shuffles"_a, "elementwise"_a.none(), "own"_a.none(), "role"_a,
             "most_positional"_a, "dtype_place"_a, "keywords"_a);
  module.def("_holds_array", [](nb::handle object) { return holds_array(object); });
  module.def(
      "_map",
      [](std::string_view name, const nb::tuple& inputs, nb::handle out) {
        const std::span<PyObject* const> given(PySequence_Fast_ITEMS(inputs.ptr()), inputs.size());
        const std::optional<Elementwise> id = detail::find_elementwise(name);
        if (!id ||
            std::ssize(given) != detail::elementwise_table.at(static_cast<std::size_t>(*id)).arity)
          throw TypeError("no such operator");
        const nb::object result = try_map(*id, given, out.is_none() ? nullptr : out.ptr());
        return result ? result : nb::borrow(Py_NotImplemented);
      },
      "name"_a, "inputs"_a, "out"_a = nb::none());
  module.def("_apply", [](std::string_view name, const nb::args& given) {
    std::forward_list<Array> copies;
    std::vector<ArrayOrScalar> inputs;
    for (const nb::handle input : given) inputs.push_back(operand_from(input, copies));
    return detail::map(detail::find_elementwise(name).value(), inputs);
  });
  nb::list names;
  for (const detail::ElementwiseInfo& row : detail::elementwise_table) names.append(row.name);
  module.attr("_ELEMENTWISE") = nb::tuple(names);

  static PyMethodDef protocol = {
      "__array_ufunc__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_ufunc)),
      METH_FASTCALL | METH_KEYWORDS, "Has NumPy's ufuncs hand their work to Plait."};
  array.attr("__array_ufunc__") =
      checked(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(array.ptr()), &protocol));
}

}  // namespace plait::python
