#pragma once

// NumPy's C interface, and its dtypes and scalars as Plait's.

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL plait_numpy_api
#ifndef PLAIT_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#undef I  // From <complex.h>.

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>

#include "plait/ops.h"

namespace plait::python {

namespace nb = nanobind;

/// Call once, before anything else here.
void import_numpy();

/// An element of any dtype.
struct alignas(16) Element {
  std::array<std::byte, 16> bytes = {};
};

/// A `memcpy` of unknown size would take a fifth of the time of `x[i]`.
inline void copy_element(void* to, const void* from, DType dtype) noexcept {
  if (item_size(dtype) == 8) {
    std::memcpy(to, from, 8);
  } else if (item_size(dtype) == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, static_cast<std::size_t>(item_size(dtype)));
  }
}

/// Takes a new reference from Python's C interface, or raises its error.
[[nodiscard]] inline nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

[[nodiscard]] inline PyArrayObject* as_ndarray(nb::handle object) noexcept {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

/// In the order of `DType`. `import_numpy` sets them.
inline constinit std::array<PyArray_Descr*, detail::dtype_table.size()> descrs = {};

/// A borrowed reference. For bfloat16, which NumPy lacks, it is float16's, which has its size.
[[nodiscard]] inline PyArray_Descr* descr_of(DType dtype) noexcept {
  return descrs[static_cast<std::size_t>(dtype)];
}

/// Unset unless an `Array` can hold such elements as they are.
[[nodiscard]] std::optional<DType> dtype_described(const PyArray_Descr* descr) noexcept;

/// Unset unless it is the type of NumPy's own scalars of a dtype that an `Array` has.
[[nodiscard]] std::optional<DType> dtype_of_type(const PyTypeObject* type) noexcept;

[[nodiscard]] inline std::optional<DType> dtype_of_scalar(nb::handle object) noexcept {
  return dtype_of_type(Py_TYPE(object.ptr()));
}

/// Where each of NumPy's numbers has its value. To go through NumPy's functions for it would take a
/// third of the time of `x[i]`.
[[nodiscard]] inline std::byte* value_in(nb::handle scalar) noexcept {
  static_assert(offsetof(PyByteScalarObject, obval) == offsetof(PyCDoubleScalarObject, obval));
  return reinterpret_cast<std::byte*>(scalar.ptr()) + offsetof(PyCDoubleScalarObject, obval);
}

/// The value of NumPy's scalar of that dtype.
[[nodiscard]] inline Element element_in(nb::handle scalar, DType dtype) noexcept {
  Element element;
  copy_element(&element, value_in(scalar), dtype);
  return element;
}

/// NumPy's scalar for an element.
[[nodiscard]] nb::object numpy_scalar(const Element& element, DType dtype);

/// Converts a number as NumPy's assignment to one element does, with its errors.
[[nodiscard]] inline Element packed(nb::handle number, DType dtype) {
  if (Py_TYPE(number.ptr()) == descr_of(dtype)->typeobj ||
      (dtype == DType::float64 && PyFloat_CheckExact(number.ptr()))) {
    static_assert(offsetof(PyFloatObject, ob_fval) == offsetof(PyCDoubleScalarObject, obval));
    return element_in(number, dtype);
  }
  Element element;
  if (PyArray_Pack(descr_of(dtype), &element, number.ptr()) < 0) nb::raise_python_error();
  return element;
}

/// The element's value, without its width.
[[nodiscard]] Scalar scalar_of(Element element, DType dtype);

/// Whether NumPy has the array's dtype and can reach its memory.
[[nodiscard]] inline bool numpy_can_view(const Array& x) noexcept {
  return x.device().is_cpu() && x.dtype() != DType::bfloat16;
}

/// Whether `numpy.errstate` asks for more than a warning about any floating-point error.
[[nodiscard]] bool errors_are_watched();

}  // namespace plait::python
