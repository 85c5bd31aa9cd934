#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "plait/ops/dtype.h"
#include "plait/ops/shape.h"

namespace plait::detail {

/// What a .npy file says before its data.
struct NpyHeader {
  DType dtype = DType::float64;
  Shape shape;
  bool fortran_order = false;
  bool swapped = false;  ///< Whether the byte order is not this machine's.
};

/// Reads up to the data. Throws `FileError`, starting with `caller`.
[[nodiscard]] NpyHeader read_npy_header(std::istream& file, const std::string& caller);

/// All the bytes before row-major data in this machine's byte order.
[[nodiscard]] std::string format_npy_header(DType dtype, const Shape& shape);

}  // namespace plait::detail
