#pragma once

// NumPy's .npy files.

#include <filesystem>

#include "plait/ops/array.h"

namespace plait {

/// A file that cannot be read or written, or is not what it should be. The message names the file
/// and the cause.
class FileError : public Error {
 public:
  using Error::Error;
};

/// Reads a file of format 1.0 to 3.0, in either byte order, before it returns. A file in Fortran
/// order gives an array with those strides. The header is checked against the file's size before
/// the array is allocated.
[[nodiscard]] Array load(const std::filesystem::path& path, Placement where = default_engine());

/// Waits for pending writes, throwing as `Engine::acquire` does, and writes the array in row-major
/// order. The file is replaced atomically, so a failed save leaves the old one as it was. The
/// format has no bfloat16, which throws `TypeError`.
void save(const std::filesystem::path& path, const Array& array);

}  // namespace plait
