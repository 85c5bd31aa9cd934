#pragma once

// For the slots of a type. Python's way from a slot to a method takes as long as a small operator.

#include <nanobind/nanobind.h>

#include <exception>
#include <vector>

#include "interpreter.h"

namespace plait::python {

/// Sets the Python exception that a bound function would raise for `thrown`.
void restore_as_python_error(const std::exception_ptr& thrown);

/// Returns `work()`, or else `failed` with an exception set.
template <class Result>
Result guarded(Result failed, const auto& work) {
  std::exception_ptr thrown;
  try {
    return may_take_gil(work);
  } catch (nanobind::python_error& error) {
    error.restore();
    return failed;
  } catch (...) {
    thrown = std::current_exception();
  }
  restore_as_python_error(thrown);
  return failed;
}

/// Returns the object that `work()` gives, or else null with an exception set.
PyObject* guarded(const auto& work) {
  return guarded<PyObject*>(nullptr, [&] { return work().release().ptr(); });
}

template <class Function>
[[nodiscard]] PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

// These add the slots of `Array`.
void add_index_slots(std::vector<PyType_Slot>& slots);
void add_operator_slots(std::vector<PyType_Slot>& slots);
void add_value_slots(std::vector<PyType_Slot>& slots);

}  // namespace plait::python
