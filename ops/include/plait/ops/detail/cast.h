#pragma once

// Conversion between dtypes.

#include <optional>

#include "plait/ops/detail/walk.h"

namespace plait::detail {

/// The loop that sets operand 0, of dtype `to`, from operand 1. Throws `TypeError`, starting with
/// `caller`, from complex to a real or an integer.
[[nodiscard]] Loop cast_loop(DType to, DType from, const char* caller);

/// Converts one element. Throws as `cast_loop` does.
void convert_one(void* destination, DType to, const void* source, DType from,
                 const char* caller = "convert");

/// Copies the elements of `source`, from any device, to `destination` in row-major order, on this
/// thread. The caller must have its turn at the array.
void gather(void* destination, DType to, const Array& source);

/// Waits for pending writes, and converts the only element. Throws as `ReadingTurn` does.
void read_element(void* destination, DType to, const Array& source, const char* caller,
                  std::source_location site = std::source_location::current());

/// Converts reals on the CPU to an integer dtype. A value that is out of range becomes what
/// the processor makes of it, as in NumPy. Unset where that depends on how NumPy was compiled.
[[nodiscard]] std::optional<Array> truncated_as_hardware(const Array& x, DType dtype);

/// `array` itself if it is contiguous and of this dtype, and otherwise a copy that is.
[[nodiscard]] Array packed(const Array& array, DType dtype, const char* caller);

/// `source` itself, or a copy if an elementwise write to `target` could change an element of it
/// before that is read.
[[nodiscard]] Array unaliased(const Array& source, const Array& target, const char* caller);

}  // namespace plait::detail
