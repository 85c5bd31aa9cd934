#pragma once

// Python values as Plait's. A value that does not fit raises a Python exception that says why.

#include <nanobind/nanobind.h>

#include <concepts>
#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include "plait/ops.h"

namespace plait::python {

namespace nb = nanobind;

/// What Python knows as `DType`.
struct NamedDType {
  DType value;
};

/// A parameter that takes any object. Its subclasses give their names to the type stubs and
/// convert on demand, which, unlike a type caster, can say what was wrong.
struct Argument {
  nb::handle object;
};

struct ShapeLike : Argument {
  static constexpr auto name = nb::detail::const_name("int | collections.abc.Sequence[int]");
  operator Shape() const;
};

struct AxesLike : Argument {
  static constexpr auto name = ShapeLike::name;
  operator Axes() const;
};

struct DTypeLike : Argument {
  static constexpr auto name = nb::detail::const_name("DType | DTypeLike");
  operator DType() const;
  [[nodiscard]] std::optional<DType> if_given() const;
  /// Whether it names a dtype that no array can hold, or nothing that NumPy knows. Never throws.
  [[nodiscard]] bool is_numpys_alone() const;
  [[nodiscard]] DType value_or(DType usual) const { return if_given().value_or(usual); }
};

struct DeviceLike : Argument {
  static constexpr auto name = nb::detail::const_name("str");
  operator Device() const { return value_or({}); }
  [[nodiscard]] std::optional<Device> if_given() const;
  [[nodiscard]] Device value_or(Device usual) const { return if_given().value_or(usual); }
};

struct NumberLike : Argument {
  static constexpr auto name = nb::detail::const_name("complex");
  operator Scalar() const;
};

struct ArrayLike : Argument {
  static constexpr auto name = nb::detail::const_name("Array | ArrayLike");
  /// The array that it is, or else a copy of its values.
  operator Array() const;
};

/// An operator's input: an array, or a Python number, which has no width of its own. It borrows
/// from the object, or from a copy that it adds to `copies`. `beside` is null, or another input
/// whose dtype takes part in promotion.
[[nodiscard]] ArrayOrScalar operand_from(nb::handle object, std::forward_list<Array>& copies,
                                         const Array* beside = nullptr);

/// Python's `Array`. The module sets it as it starts.
inline constinit PyObject* array_type = nullptr;
/// Its subclass for lazy numbers, of which numbers.h says more.
inline constinit PyObject* number_type = nullptr;

/// It holds also for what a bare `Array.__new__` gives, which has no array.
[[nodiscard]] inline bool has_array_type(nb::handle object) noexcept {
  return object.type().is(array_type) || object.type().is(number_type);
}

/// Null unless the object is an `Array`.
[[nodiscard]] inline const Array* array_in(nb::handle object) noexcept {
  return has_array_type(object) && nb::inst_ready(object) ? nb::inst_ptr<Array>(object) : nullptr;
}

/// The array that a slot is called on. Throws `TypeError` for one that was never initialised.
[[nodiscard]] inline const Array& self_array(nb::handle self) {
  if (!nb::inst_ready(self)) throw TypeError("the Array has not been initialised");
  return *nb::inst_ptr<Array>(self);
}

/// Whether the object has a length.
[[nodiscard]] bool is_sequence(nb::handle object);

/// `overflow` is raised if it is out of range; if that is null, the value is clamped.
[[nodiscard]] std::int64_t integer_from(nb::handle object, PyObject* overflow);

/// Throws `TypeError` unless an array can hold such elements, in either byte order.
[[nodiscard]] DType dtype_from_numpy(nb::handle dtype);

/// Whether an array can hold an ndarray's elements as they are.
[[nodiscard]] bool can_hold(nb::handle ndarray);

/// `numpy.asarray`, unless that would drop a mask.
[[nodiscard]] nb::object numpy_values(nb::handle object, nb::handle dtype = nb::none());

/// Subclasses do not count: NumPy's float64 is one, and has a width.
[[nodiscard]] inline bool is_number(nb::handle object) noexcept {
  PyObject* number = object.ptr();
  return PyFloat_CheckExact(number) || PyLong_CheckExact(number) || PyBool_Check(number) ||
         PyComplex_CheckExact(number);
}

/// Whether the object is another library's array, which offers DLPack and not NumPy's dispatch.
[[nodiscard]] bool is_tensor(nb::handle object);

/// Whether the object means its elements and nothing more: it is a number of Python's or NumPy's, a
/// list, a tuple, a plain ndarray or a tensor. Operators leave all others to NumPy.
[[nodiscard]] bool is_plain_operand(nb::handle object);

/// Throws `ValueError` if the object is an array with masked elements, or nested lists that hold
/// one.
void refuse_masked(nb::handle object);

/// A new array with the values of a number, a nested sequence or another library's array. `device`
/// is where the caller will take it, if it has been told.
[[nodiscard]] Array copy_of(nb::handle object, std::optional<DType> dtype = {},
                            std::optional<Device> device = {});

/// `array.to(device)`. Throws `ValueError`, starting with `caller`, if `copy` forbids it.
[[nodiscard]] Array moved(const Array& array, Device device, std::optional<bool> copy,
                          const char* caller);

/// 'cpu' or 'cuda:N'.
[[nodiscard]] std::string name_of(Device device);

[[nodiscard]] nb::tuple tuple_of(const Shape& shape);

/// The letter that NumPy's `dtype.kind` gives.
[[nodiscard]] constexpr char kind_letter(DType dtype) {
  return "biufc"[static_cast<int>(detail::info(dtype).kind)];
}

[[nodiscard]] constexpr bool is_integral(DType dtype) {
  return kind_letter(dtype) == 'i' || kind_letter(dtype) == 'u';
}

/// Raises `TypeError` for bfloat16, which NumPy lacks.
[[nodiscard]] nb::object numpy_dtype(DType dtype);

/// Waits for pending writes, and returns a NumPy array of the values; float32 for bfloat16.
[[nodiscard]] nb::object numpy_copy(const Array& array);

/// A `numpy_copy` for a caller that did not ask for a copy, and whose writes would be lost.
[[nodiscard]] nb::object read_only_copy(const Array& array);

/// A new Python object. `nb::cast` would look the type up, and search for an existing object.
[[nodiscard]] nb::object wrap(Array&& array);
[[nodiscard]] inline nb::object wrap(const Array& array) { return wrap(Array(array)); }

/// Imported on first use.
[[nodiscard]] nb::handle numpy();

}  // namespace plait::python

template <std::derived_from<plait::python::Argument> T>
struct nanobind::detail::type_caster<T> {
  NB_TYPE_CASTER(T, T::name)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = source;
    return true;
  }
};
