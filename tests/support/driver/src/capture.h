#pragma once

#include <cuda.h>

#include <string_view>

namespace stand_in {

/// Refuses a call that is not allowed while a graph is being captured, and spoils that capture.
void guard_capture(std::string_view function);

[[nodiscard]] bool is_captured(CUstream stream);

}  // namespace stand_in
