#pragma once

// Elementwise operators on Python's objects, wherever they give what NumPy's would.

#include <nanobind/nanobind.h>

#include <span>

#include "plait/ops.h"

namespace plait::python {

namespace nb = nanobind;

/// The result, which is `out` unless that is null. Invalid if the call is one to leave to NumPy.
[[nodiscard]] nb::object try_map(detail::Elementwise id, std::span<PyObject* const> inputs,
                                 PyObject* out);

/// The product, or an invalid object if the call is one to leave to NumPy.
[[nodiscard]] nb::object try_matmul(nb::handle a, nb::handle b);

/// A converted copy, in which a real that an integer dtype cannot hold becomes what it does in
/// NumPy. Throws `TypeError` where only NumPy knows that.
[[nodiscard]] Array cast_as_numpy(const Array& x, DType dtype);

}  // namespace plait::python
