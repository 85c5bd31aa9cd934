// The classes `DType` and `Array`.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "bindings.h"
#include "conversions.h"
#include "plait/engine/detail/in_place.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait::python {
namespace {

using detail::Elementwise;
using detail::fail;
using namespace nb::literals;
using Self = nb::pointer_and_handle<Array>;

void bind_dtype(nb::module_& module) {
  const auto name = [](NamedDType self) { return detail::info(self.value).name; };
  nb::class_<NamedDType>(module, "DType",
                         "The type of an array's elements. Wherever one is asked for, its name or "
                         "NumPy's dtype will do.")
      .def(
          "__init__", [](NamedDType* self, DTypeLike dtype) { new (self) NamedDType{dtype}; },
          "dtype"_a)
      .def_prop_ro("name", name, "Such as 'float32'.")
      .def_prop_ro(
          "itemsize", [](NamedDType self) { return item_size(self.value); },
          "The bytes of one element.")
      .def_prop_ro(
          "dtype", [](NamedDType self) { return numpy_dtype(self.value); },
          "NumPy's dtype, through which NumPy accepts this one.")
      .def_prop_ro(
          "kind", [](NamedDType self) { return kind_letter(self.value); },
          "NumPy's letter: 'b', 'i', 'u', 'f' or 'c'.")
      .def(
          "__call__",
          [](NamedDType self, nb::handle values) { return copy_of(values, self.value); },
          "values"_a, "An array of this dtype, without axes for a number.")
      .def("__str__", name)
      .def("__repr__", [name](NamedDType self) { return nb::str("plait.{}").format(name(self)); })
      .def("__hash__", [name](NamedDType self) { return nb::hash(nb::cast(name(self))); })
      .def("__reduce__",
           [name](NamedDType self) -> nb::object {
             return nb::make_tuple(nb::module_::import_("plait").attr("_unpickle_dtype"),
                                   nb::make_tuple(name(self)));
           })
      .def(
          "__eq__",
          [](NamedDType self, nb::handle other) {
            try {
              return DTypeLike{{other}}.if_given() == self.value;
            } catch (const std::exception&) {  // It is no dtype.
              return false;
            }
          },
          "other"_a.none());
}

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

std::int64_t length(const Array& x) {
  if (x.rank() == 0) fail<TypeError>("len", "the array has no axes");
  return x.shape()[0];
}

void set_items(const Array& x, nb::handle key, ArrayLike source) {
  const nb::handle value = source.object;
  if (array_in(value) == nullptr && !is_number(value)) {
    // Python's own numbers and sequences must fit the dtype, while arrays are cast.
    const bool listed = !is_array_like(value) && is_operand(value);
    const Array values = copy_of(value, listed ? std::optional(x.dtype()) : std::nullopt);
    return assign(x, indices_from(key, x.device()), values.to(x.device()));
  }
  assign(x, indices_from(key, x.device()), Operand(value));
}

Array windows(const Array& x, std::int64_t width, int axis) {
  const char* const name = "sliding_window_view";
  Shape shape = x.shape();
  Shape strides = x.strides();
  axis = detail::checked_axis(axis, x.rank(), name);
  if (width < 1 || width > shape[axis])
    fail<ValueError>(name, "a width of ", width, " does not fit an axis of length ", shape[axis]);
  shape[axis] -= width - 1;
  shape.push_back(width);
  strides.push_back(x.strides()[axis]);
  detail::checked_size(shape, x.dtype(), name);
  return detail::ArrayMaker::over(x.buffer(), x.dtype(), shape, strides, x.offset(), true);
}

void bind_indexing(nb::class_<Array>& array) {
  array.def("__len__", length)
      .def("__iter__",
           [](Self self) {
             const nb::dict builtins = nb::builtins();
             const nb::object rows = builtins["range"](length(*self.p));
             return nb::borrow<nb::typed<nb::iterator, Array>>(
                 builtins["map"](self.h.attr("__getitem__"), rows));
           })
      .def("__getitem__", indexed, "key"_a.none())
      .def("__setitem__", set_items, "key"_a.none(), "value"_a);
}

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

}  // namespace

void bind_array(nb::module_& module, nb::class_<Array>& array) {
  bind_dtype(module);
  array
      .def_prop_ro(
          "shape",
          [](const Array& x) {
            return nb::borrow<nb::typed<nb::tuple, int, nb::ellipsis>>(tuple_of(x.shape()));
          },
          "The length of each axis.")
      .def_prop_ro("ndim", &Array::rank, "The number of axes.")
      .def_prop_ro("size", &Array::size, "The number of elements.")
      .def_prop_ro(
          "dtype", [](const Array& x) { return NamedDType{x.dtype()}; }, "The elements' type.")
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
      .def(
          "reshape",
          [](const Array& x, const nb::args& shape) {
            return reshape(x, ShapeLike{{shape.size() == 1 ? shape[0].ptr() : shape.ptr()}});
          },
          "shape"_a, "As plait.reshape. The extents may be given one by one.")
      .def("_windows", windows)
      .def("_as_read_only", [](const Array& x) {
        return detail::ArrayMaker::over(x.buffer(), x.dtype(), x.shape(), x.strides(), x.offset(),
                                        true);
      });
  bind_signs(array);
  bind_indexing(array);
  bind_values(array);
  install_shortcuts(array);
}

}  // namespace plait::python
