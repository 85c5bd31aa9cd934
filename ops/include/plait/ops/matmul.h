#pragma once

#include "plait/ops/array.h"

namespace plait {

/// The products of the matrices on the last two axes; the other axes broadcast. A vector counts as
/// a row on the left and a column on the right, and that axis is left out of the result. Throws
/// `ValueError` for shapes that do not fit or a row of 2^31 elements or more.
[[nodiscard]] Array matmul(const Array& a, const Array& b);

}  // namespace plait
