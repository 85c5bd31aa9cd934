// An array's signs, such as `+` and `<`.

#include <nanobind/nanobind.h>

#include <array>
#include <string>
#include <utility>

#include "bindings.h"
#include "conversions.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using detail::fail;

// An operator's result, or `NotImplemented`.
using Result = nb::typed<nb::object, Array>;

Result not_implemented() { return nb::borrow<Result>(Py_NotImplemented); }

Result new_like(nb::handle self, Array array) {
  return nb::borrow<Result>(wrap(self.type(), std::move(array)));
}

// Whether a sign should try `other`, rather than leave the operation to it.
bool tries(Elementwise id, nb::handle other) {
  if (array_in(other) != nullptr || is_number(other)) return true;
  if (id == Elementwise::multiply && nb::isinstance(other, numpy().attr("matrix"))) {
    fail<TypeError>("multiply", "beside a numpy.matrix, * may mean a matrix product; use @ or ",
                    "plait.multiply");
  }
  // If neither side has an answer to these, Python compares their identities without an error.
  const bool equality = id == Elementwise::equal || id == Elementwise::not_equal;
  return is_operand(other) || (equality && is_abstract_number(other));
}

// What `other.mirror(self)` gives, if that is written in Python and `other` is not a plain operand.
// Invalid if there is no such method, or it declines, as that of an `IntFlag` does.
Result own_answer(nb::handle self, nb::handle other, const std::string& mirror) {
  if (mirror.empty() || is_plain_operand(other)) return {};
  const auto in_python = [other](const char* name) {
    return PyFunction_Check(nb::getattr(other.type(), name, nb::none()).ptr()) != 0;
  };
  if (!in_python(mirror.c_str()) && !(mirror == "__ne__" && in_python("__eq__"))) return {};
  const nb::object answer = call(other.attr(mirror.c_str()), self);
  return answer.is(Py_NotImplemented) ? Result() : nb::borrow<Result>(answer);
}

// `mirror` is the method that Python would try on the other operand. A reflected sign has none.
void bind_sign(nb::class_<Array>& array, const std::string& name, Elementwise id,
               const std::string& mirror, const char* signature = nullptr) {
  const auto apply = [id, mirror](Self self, ArrayLike other) {
    if (!tries(id, other.object)) return not_implemented();
    if (Result answer = own_answer(self.h, other.object, mirror)) return answer;
    const Operand operand(other.object);
    std::array<ArrayOrScalar, 2> inputs = {*self.p, operand};
    if (mirror.empty()) std::swap(inputs[0], inputs[1]);
    return new_like(self.h, detail::map(id, inputs));
  };
  if (signature == nullptr) {
    array.def(name.c_str(), apply, nb::is_operator());
  } else {
    array.def(name.c_str(), apply, nb::is_operator(), nb::sig(signature));
  }
}

}  // namespace

void bind_signs(nb::class_<Array>& array) {
  using Sign = std::pair<std::string, Elementwise>;
  for (const auto& [name, operation] : {Sign{"add", Elementwise::add},
                                        {"sub", Elementwise::subtract},
                                        {"mul", Elementwise::multiply},
                                        {"truediv", Elementwise::divide},
                                        {"floordiv", Elementwise::floor_divide},
                                        {"mod", Elementwise::remainder},
                                        {"pow", Elementwise::pow},
                                        {"and", Elementwise::bitwise_and},
                                        {"or", Elementwise::bitwise_or},
                                        {"xor", Elementwise::bitwise_xor},
                                        {"lshift", Elementwise::bitwise_left_shift},
                                        {"rshift", Elementwise::bitwise_right_shift}}) {
    const std::string mirror = "__r" + name + "__";
    bind_sign(array, "__" + name + "__", operation, mirror);
    bind_sign(array, mirror, operation, {});
    const auto in_place = [id = operation, mirror](Self self, ArrayLike other) {
      if (!is_operand(other.object)) return not_implemented();
      if (Result answer = own_answer(self.h, other.object, mirror)) return answer;
      detail::map(id, std::array<ArrayOrScalar, 2>{*self.p, Operand(other.object)}, *self.p);
      return nb::borrow<Result>(self.h);
    };
    array.def(("__i" + name + "__").c_str(), in_place, nb::is_operator());
  }
  bind_sign(array, "__lt__", Elementwise::less, "__gt__");
  bind_sign(array, "__le__", Elementwise::less_equal, "__ge__");
  bind_sign(array, "__gt__", Elementwise::greater, "__lt__");
  bind_sign(array, "__ge__", Elementwise::greater_equal, "__le__");
  bind_sign(array, "__eq__", Elementwise::equal, "__eq__",
            "def __eq__(self, other: object, /) -> typing.Any");
  bind_sign(array, "__ne__", Elementwise::not_equal, "__ne__",
            "def __ne__(self, other: object, /) -> typing.Any");
  array.attr("__hash__") = nb::none();
  // Above NumPy's scalars, but below its arrays, whose `+=` must write to them.
  array.attr("__array_priority__") = -1;

  array.def("__neg__", [](const Array& x) { return -x; })
      .def("__pos__", [](const Array& x) { return copy(x); })
      .def("__abs__", [](const Array& x) { return abs(x); })
      .def("__invert__", [](const Array& x) { return ~x; })
      .def("__matmul__",
           [](Self a, ArrayLike b) {
             if (!is_operand(b.object)) return not_implemented();
             if (Result answer = own_answer(a.h, b.object, "__rmatmul__")) return answer;
             return new_like(a.h, matmul(*a.p, b));
           })
      .def("__rmatmul__",
           [](Self b, ArrayLike a) {
             return is_operand(a.object) ? new_like(b.h, matmul(a, *b.p)) : not_implemented();
           })
      .def("__imatmul__", [](Self a, ArrayLike b) {
        if (!is_operand(b.object)) return not_implemented();
        if (Result answer = own_answer(a.h, b.object, "__rmatmul__")) return answer;
        const Array product = matmul(*a.p, b);
        if (product.shape() != a.p->shape() || product.dtype() != a.p->dtype()) {
          fail<ValueError>("matmul", "a product of ", product.dtype(), ' ', product.shape(),
                           " cannot replace ", a.p->dtype(), ' ', a.p->shape());
        }
        assign(*a.p, product);
        return nb::borrow<Result>(a.h);
      });
}

}  // namespace plait::python
