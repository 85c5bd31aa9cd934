#pragma once

// A *lazy number* is an operator's result without axes. It is immutable, as NumPy's scalars are.

#include <nanobind/nanobind.h>

#include "numpy_api.h"
#include "plait/storage/detail/memory.h"

namespace plait::python {

[[nodiscard]] inline bool is_lazy_number(const Array& x) {
  return x.rank() == 0 && x.read_only() && detail::memory_of(x.buffer()).frozen();
}

/// Makes the type of the lazy numbers that NumPy can view. Like NumPy's scalars, it has no
/// `__array_ufunc__`. So such a scalar on the left of an operator hands it over at once, rather
/// than by way of a ufunc, which takes as long as three small operators.
void bind_number(nb::module_& module, nb::class_<Array>& array);

/// A new result for Python: a lazy number if it has no axes.
[[nodiscard]] nb::object wrap_result(Array&& result);

/// Whether the Array API's namespace has made this array without axes. Libraries write to such
/// results, and to what operators make of them, so those are no numbers.
[[nodiscard]] inline bool is_standard_result(const Array& x) {
  return x.rank() == 0 && detail::memory_of(x.buffer()).standard();
}
[[nodiscard]] nb::object wrap_standard_result(Array result);

/// Waits for pending writes, and returns the only element. The array must be on the CPU.
[[nodiscard]] Element element_of(const Array& x);

/// Waits for pending writes, and returns the only element as NumPy's scalar; float32 for bfloat16.
[[nodiscard]] nb::object value_of(const Array& x);

/// Call once a wait for the array has succeeded. If it is a lazy number, bodies that are pushed
/// from now on may use it without declaring it.
void note_read(const Array& x);

}  // namespace plait::python
