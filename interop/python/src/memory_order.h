#pragma once

// The order in which NumPy lays out the axes of a result. It decides whether a later `reshape` is a
// view, and so whether a write through that arrives. An order lists axes from the outermost.

#include <span>
#include <vector>

#include "plait/ops.h"

namespace plait::python {

/// Whether the axes lie in memory in their own order, with or without gaps.
[[nodiscard]] bool is_row_major(const Array& x) noexcept;

/// Whether `is_row_major` holds for the axes that count a stack's matrices.
[[nodiscard]] bool has_row_major_batch(const Array& x) noexcept;

/// The order of a ufunc's result for these inputs. Empty if it is row-major.
[[nodiscard]] std::vector<int> iteration_order(std::span<const ArrayOrScalar> inputs);

/// Undoes `permute_dims(..., order)`.
[[nodiscard]] Array unpermuted(const Array& x, const std::vector<int>& order);

/// Returns `make(x)`, which must be a new array of that shape, in the order of `empty_like(x)`.
[[nodiscard]] Array in_order_of(const Array& x, detail::FunctionRef<Array(const Array&)> make);

}  // namespace plait::python
