#pragma once

// Python values as Plait's. A value that does not fit raises a Python exception that says why.

#include <nanobind/nanobind.h>

#include <concepts>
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

/// An operator's input: an array, or a Python number, which has no width of its own.
class Operand {
 public:
  explicit Operand(nb::handle object);
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  operator ArrayOrScalar() const noexcept { return value_; }

 private:
  std::optional<Array> copy_;
  ArrayOrScalar value_ = false;
};

/// Null unless the object is an `Array`.
[[nodiscard]] const Array* array_in(nb::handle object) noexcept;

[[nodiscard]] bool is_ndarray(nb::handle object);

/// Whether the object has a length.
[[nodiscard]] bool is_sequence(nb::handle object);

/// `overflow` is raised if it is out of range; if that is null, the value is clamped.
[[nodiscard]] std::int64_t integer_from(nb::handle object, PyObject* overflow);

[[nodiscard]] DType dtype_from_numpy(nb::handle dtype);

/// `numpy.asarray`, in row-major order, unless that would drop a mask.
[[nodiscard]] nb::object numpy_values(nb::handle object, nb::handle dtype = nb::none());

/// Subclasses do not count: NumPy's float64 is one, and has a width.
[[nodiscard]] bool is_number(nb::handle object) noexcept;

/// Whether the object offers its elements through `__array__` or `__dlpack__`.
[[nodiscard]] bool is_array_like(nb::handle object);

/// Whether the object is an array, a list, a tuple or one of Python's own numbers. Beside an
/// `Array`, such an object's own signs are not tried.
[[nodiscard]] bool is_plain_operand(nb::handle object);

/// Whether an operator should try the object, rather than leave the operation to it: it is a
/// number, a sequence other than text, a buffer or an array.
[[nodiscard]] bool is_operand(nb::handle object);

/// Whether the object is any kind of number, even one that no array can hold, such as a `Fraction`.
[[nodiscard]] bool is_abstract_number(nb::handle object);

/// Throws `ValueError` if the object is an array with masked elements, or nested lists that hold
/// one.
void refuse_masked(nb::handle object);

/// A new array with the values of a number, a nested sequence or another library's array. `device`
/// is where the caller will take it, if it has been told.
[[nodiscard]] Array copy_of(nb::handle object, std::optional<DType> dtype = {},
                            std::optional<Device> device = {});

/// What stands between the brackets of `x[...]`. Lists and other libraries' arrays go to `device`.
[[nodiscard]] std::vector<Index> indices_from(nb::handle key, Device device);

/// `x[key]`.
[[nodiscard]] Array indexed(const Array& x, nb::handle key);

/// `array.to(device)`. Throws `ValueError`, starting with `caller`, if `copy` forbids it.
[[nodiscard]] Array moved(const Array& array, Device device, std::optional<bool> copy,
                          const char* caller);

/// 'cpu' or 'cuda:N'.
[[nodiscard]] std::string name_of(Device device);

[[nodiscard]] nb::tuple tuple_of(const Shape& shape);

/// As NumPy's `dtype.kind`.
[[nodiscard]] constexpr char kind_letter(DType dtype) {
  return "biufc"[static_cast<int>(detail::info(dtype).kind)];
}

/// Raises `TypeError` for bfloat16, which NumPy lacks.
[[nodiscard]] nb::object numpy_dtype(DType dtype);

/// Waits for pending writes, and returns a NumPy array of the values; float32 for bfloat16.
[[nodiscard]] nb::object numpy_copy(const Array& array);

/// Waits for pending writes, and returns the only element as a Python number.
[[nodiscard]] nb::object item(const Array& x);

/// An object of `type`, which is `Array`'s. `nb::cast` would look that up, and search for an
/// existing object.
[[nodiscard]] nb::object wrap(nb::handle type, Array array);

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
