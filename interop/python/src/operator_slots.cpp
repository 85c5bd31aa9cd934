// An array's operators, such as `+` and `<`.

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>

#include "conversions.h"
#include "elementwise.h"
#include "fallback.h"
#include "numbers.h"
#include "slots.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using Sides = std::array<PyObject*, 2>;

nb::object not_implemented() { return nb::borrow(Py_NotImplemented); }

nb::object ufunc_name(const char* ufunc) { return nb::str("numpy.{}").format(ufunc); }

nb::object ufunc_name(Elementwise id) {
  return ufunc_name(detail::elementwise_table.at(static_cast<std::size_t>(id)).name);
}

bool is_lazy(PyObject* object) {
  const Array* const x = array_in(object);
  return x != nullptr && is_lazy_number(*x);
}

// Leaves an operator to NumPy, unless the right operand says that it has its own for arrays.
nb::object by_numpy(nb::handle name, Sides operands, const auto& apply, bool in_place = false) {
  const nb::handle right = operands[1];
  if (!in_place && nb::getattr(right.type(), "__array_ufunc__", Py_True).is_none())
    return not_implemented();
  return call_numpy(name, {operands.data(), 2}, {.in_place = in_place ? 0 : Effects::never},
                    [&](PyObject* const* values) { return apply(values[0], values[1]); });
}

template <Elementwise id, binaryfunc numpys>
PyObject* binary_operator(PyObject* a, PyObject* b) {
  return guarded([&] {
    if constexpr (id == Elementwise::multiply) {  // A number repeats a sequence.
      const auto is_repeated = [](PyObject* x) { return PyList_Check(x) || PyTuple_Check(x); };
      if ((is_repeated(a) && is_lazy(b)) || (is_repeated(b) && is_lazy(a)))
        return not_implemented();
    }
    if (nb::object result = try_map(id, Sides{a, b}, nullptr)) return result;
    return by_numpy(ufunc_name(id), {a, b}, numpys);
  });
}

template <Elementwise id, binaryfunc numpys>
PyObject* in_place_operator(PyObject* self, PyObject* other) {
  return guarded([&] {
    if (is_lazy(self)) return not_implemented();  // So Python binds the name to a new number.
    if (nb::object result = try_map(id, Sides{self, other}, self)) return result;
    return by_numpy(ufunc_name(id), {self, other}, numpys, true);
  });
}

template <Elementwise id, unaryfunc numpys>
PyObject* unary_operator(PyObject* self) {
  return guarded([&] {
    if (nb::object result = try_map(id, std::array{self}, nullptr)) return result;
    return call_numpy(ufunc_name(id), {&self, 1}, {},
                      [](PyObject* const* x) { return numpys(*x); });
  });
}

PyObject* compare(PyObject* self, PyObject* other, int relation) {
  constexpr std::array ids = {Elementwise::less,    Elementwise::less_equal,
                              Elementwise::equal,   Elementwise::not_equal,
                              Elementwise::greater, Elementwise::greater_equal};
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  return guarded([&] {
    if (nb::object result = try_map(ids.at(relation), Sides{self, other}, nullptr)) return result;
    return by_numpy(
        ufunc_name(ids.at(relation)), {self, other},
        [relation](PyObject* a, PyObject* b) { return PyObject_RichCompare(a, b, relation); });
  });
}

PyObject* numpys_power(PyObject* a, PyObject* b) { return PyNumber_Power(a, b, Py_None); }
PyObject* numpys_power_in_place(PyObject* a, PyObject* b) {
  return PyNumber_InPlacePower(a, b, Py_None);
}

PyObject* power(PyObject* a, PyObject* b, PyObject* modulus) {
  if (modulus != Py_None) return not_implemented().release().ptr();
  return binary_operator<Elementwise::pow, numpys_power>(a, b);
}

PyObject* power_in_place(PyObject* self, PyObject* other, PyObject* /*modulus*/) {
  return in_place_operator<Elementwise::pow, numpys_power_in_place>(self, other);
}

PyObject* quotient_and_remainder(PyObject* a, PyObject* b) {
  return guarded([&] { return by_numpy(ufunc_name("divmod"), {a, b}, PyNumber_Divmod); });
}

PyObject* product(PyObject* a, PyObject* b) {
  return guarded([&] {
    if (nb::object result = try_matmul(a, b)) return result;
    return by_numpy(ufunc_name("matmul"), {a, b}, PyNumber_MatrixMultiply);
  });
}

PyObject* product_in_place(PyObject* self, PyObject* other) {
  return guarded([&] {
    if (is_lazy(self)) return not_implemented();
    const Array& x = self_array(self);
    const Array* const y = array_in(other);
    const bool fits = y != nullptr && y->dtype() == x.dtype() && y->rank() == 2 && x.rank() != 0 &&
                      y->shape() == Shape{x.shape()[x.rank() - 1], x.shape()[x.rank() - 1]};
    const nb::object result = fits ? try_matmul(self, other) : nb::object();
    if (!result)
      return by_numpy(ufunc_name("matmul"), {self, other}, PyNumber_InPlaceMatrixMultiply, true);
    assign(x, *array_in(result));
    return nb::borrow(self);
  });
}

template <Elementwise id, binaryfunc numpys, binaryfunc numpys_in_place>
void add_operator(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.push_back(slot(plain, binary_operator<id, numpys>));
  slots.push_back(slot(in_place, in_place_operator<id, numpys_in_place>));
}

}  // namespace

void add_operator_slots(std::vector<PyType_Slot>& slots) {
  using enum Elementwise;
  add_operator<add, PyNumber_Add, PyNumber_InPlaceAdd>(slots, Py_nb_add, Py_nb_inplace_add);
  add_operator<subtract, PyNumber_Subtract, PyNumber_InPlaceSubtract>(slots, Py_nb_subtract,
                                                                      Py_nb_inplace_subtract);
  add_operator<multiply, PyNumber_Multiply, PyNumber_InPlaceMultiply>(slots, Py_nb_multiply,
                                                                      Py_nb_inplace_multiply);
  add_operator<divide, PyNumber_TrueDivide, PyNumber_InPlaceTrueDivide>(slots, Py_nb_true_divide,
                                                                        Py_nb_inplace_true_divide);
  add_operator<floor_divide, PyNumber_FloorDivide, PyNumber_InPlaceFloorDivide>(
      slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_operator<remainder, PyNumber_Remainder, PyNumber_InPlaceRemainder>(slots, Py_nb_remainder,
                                                                         Py_nb_inplace_remainder);
  add_operator<bitwise_and, PyNumber_And, PyNumber_InPlaceAnd>(slots, Py_nb_and, Py_nb_inplace_and);
  add_operator<bitwise_or, PyNumber_Or, PyNumber_InPlaceOr>(slots, Py_nb_or, Py_nb_inplace_or);
  add_operator<bitwise_xor, PyNumber_Xor, PyNumber_InPlaceXor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_operator<bitwise_left_shift, PyNumber_Lshift, PyNumber_InPlaceLshift>(slots, Py_nb_lshift,
                                                                            Py_nb_inplace_lshift);
  add_operator<bitwise_right_shift, PyNumber_Rshift, PyNumber_InPlaceRshift>(slots, Py_nb_rshift,
                                                                             Py_nb_inplace_rshift);
  slots.insert(
      slots.end(),
      {slot(Py_nb_power, power), slot(Py_nb_inplace_power, power_in_place),
       slot(Py_nb_divmod, quotient_and_remainder), slot(Py_nb_matrix_multiply, product),
       slot(Py_nb_inplace_matrix_multiply, product_in_place), slot(Py_tp_richcompare, compare),
       slot(Py_nb_negative, unary_operator<negative, PyNumber_Negative>),
       slot(Py_nb_positive, unary_operator<positive, PyNumber_Positive>),
       slot(Py_nb_absolute, unary_operator<abs, PyNumber_Absolute>),
       slot(Py_nb_invert, unary_operator<bitwise_invert, PyNumber_Invert>)});
}

}  // namespace plait::python
