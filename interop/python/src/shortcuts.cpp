// The commonest uses of signs and brackets, straight from the type's slots. Python's way from a
// slot to a method takes as long as a small operator does. Any other use still goes that way.

#include <nanobind/nanobind.h>

#include <array>
#include <exception>
#include <optional>
#include <utility>

#include "bindings.h"
#include "conversions.h"
#include "plait/ops/detail/layout.h"

namespace plait::python {
namespace {

using detail::Elementwise;

// The slots that lead to the methods.
PyNumberMethods usual_numbers;
PyMappingMethods usual_mapping;
richcmpfunc usual_comparison;

// Returns `failed` if `work` throws, with the exception that a method would have raised.
template <class Result>
Result guarded(Result failed, const auto& work) {
  std::exception_ptr thrown;
  try {
    return may_take_gil(work);
  } catch (...) {
    thrown = std::current_exception();
  }
  const nb::object method = nb::cpp_function([&] { std::rethrow_exception(thrown); });
  Py_XDECREF(PyObject_CallNoArgs(method.ptr()));
  return failed;
}

PyObject* guarded(const auto& work) {
  return guarded<PyObject*>(nullptr, [&] { return work().release().ptr(); });
}

bool is_simple(PyObject* object) { return array_in(object) != nullptr || is_number(object); }

PyObject* map_simple(Elementwise id, PyObject* a, PyObject* b) {
  return guarded([&] {
    return wrap(nb::handle(is_number(a) ? b : a).type(),
                detail::map(id, std::array<ArrayOrScalar, 2>{Operand(a), Operand(b)}));
  });
}

template <Elementwise id>
PyObject* sign(PyObject* a, PyObject* b) {
  if (is_simple(a) && is_simple(b)) return map_simple(id, a, b);
  // The usual slot asks an operand only if it is still that operand's slot.
  static constexpr auto names =
      std::array{std::array{"__add__", "__radd__"}, std::array{"__sub__", "__rsub__"},
                 std::array{"__mul__", "__rmul__"}, std::array{"__truediv__", "__rtruediv__"}};
  const auto [name, mirror] = names[static_cast<std::size_t>(id)];
  return may_take_gil([&] {
    return nb::isinstance<Array>(a) ? PyObject_CallMethod(a, name, "(O)", b)
                                    : PyObject_CallMethod(b, mirror, "(O)", a);
  });
}

template <Elementwise id, binaryfunc PyNumberMethods::* slot>
PyObject* sign_in_place(PyObject* self, PyObject* other) {
  const Array* const x = array_in(self);
  if (x == nullptr || !is_simple(other)) return (usual_numbers.*slot)(self, other);
  return guarded([&] {
    detail::map(id, std::array<ArrayOrScalar, 2>{*x, Operand(other)}, *x);
    return nb::borrow(self);
  });
}

PyObject* compare(PyObject* self, PyObject* other, int relation) {
  if (!is_simple(self) || !is_simple(other)) return usual_comparison(self, other, relation);
  constexpr std::array ids = {Elementwise::less,    Elementwise::less_equal,
                              Elementwise::equal,   Elementwise::not_equal,
                              Elementwise::greater, Elementwise::greater_equal};
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  return map_simple(ids.at(relation), self, other);
}

// The key, if it is just Python's own integers, and not too many for the array.
std::optional<Shape> integers_in(PyObject* key, const Array* x) {
  const bool several = PyTuple_CheckExact(key);
  const Py_ssize_t count = several ? PyTuple_GET_SIZE(key) : 1;
  if (x == nullptr || count > x->rank()) return {};
  Shape integers;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* const item = several ? PyTuple_GET_ITEM(key, i) : key;
    if (!PyLong_CheckExact(item)) return {};
    int overflow = 0;
    integers.push_back(PyLong_AsLongLongAndOverflow(item, &overflow));
    if (overflow != 0) return {};
  }
  return integers;
}

PyObject* get_items(PyObject* self, PyObject* key) {
  const Array* const x = array_in(self);
  if (x == nullptr) return usual_mapping.mp_subscript(self, key);
  return guarded([&] {
    const std::optional<Shape> integers = integers_in(key, x);
    return wrap(nb::handle(self).type(),
                integers ? detail::view_at(*x, *integers, "index") : indexed(*x, key));
  });
}

int put_items(PyObject* self, PyObject* key, PyObject* value) {
  const Array* const x = array_in(self);
  const std::optional<Shape> integers = integers_in(key, x);
  if (!integers || x->read_only() || value == nullptr || !is_simple(value))
    return usual_mapping.mp_ass_subscript(self, key, value);
  return guarded(-1, [&] {
    const Array target = detail::view_at(*x, *integers, "assign");
    const Array* const source = array_in(value);
    source != nullptr ? assign(target, *source) : assign(target, Scalar(NumberLike{{value}}));
    return 0;
  });
}

PyObject* as_float(PyObject* self) {
  const Array* const x = array_in(self);
  if (x == nullptr) return usual_numbers.nb_float(self);
  return guarded([&] { return nb::float_(item(*x)); });
}

int as_bool(PyObject* self) {
  const Array* const x = array_in(self);
  if (x == nullptr) return usual_numbers.nb_bool(self);
  return guarded(-1, [&] { return PyObject_IsTrue(item(*x).ptr()); });
}

}  // namespace

void install_shortcuts(nb::handle array) {
  auto& type = *reinterpret_cast<PyTypeObject*>(array.ptr());
  PyNumberMethods& numbers = *type.tp_as_number;
  usual_numbers = numbers;
  usual_mapping = *type.tp_as_mapping;
  usual_comparison = std::exchange(type.tp_richcompare, compare);
  type.tp_as_mapping->mp_subscript = get_items;
  type.tp_as_mapping->mp_ass_subscript = put_items;
  numbers.nb_float = as_float;
  numbers.nb_bool = as_bool;
  numbers.nb_add = sign<Elementwise::add>;
  numbers.nb_subtract = sign<Elementwise::subtract>;
  numbers.nb_multiply = sign<Elementwise::multiply>;
  numbers.nb_true_divide = sign<Elementwise::divide>;
  numbers.nb_inplace_add = sign_in_place<Elementwise::add, &PyNumberMethods::nb_inplace_add>;
  numbers.nb_inplace_subtract =
      sign_in_place<Elementwise::subtract, &PyNumberMethods::nb_inplace_subtract>;
  numbers.nb_inplace_multiply =
      sign_in_place<Elementwise::multiply, &PyNumberMethods::nb_inplace_multiply>;
  numbers.nb_inplace_true_divide =
      sign_in_place<Elementwise::divide, &PyNumberMethods::nb_inplace_true_divide>;
}

}  // namespace plait::python
