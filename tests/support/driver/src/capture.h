#pragma once

#include <string_view>

namespace stand_in {

/// Refuses a call that is not allowed while a graph is being captured, and spoils that capture.
void guard_capture(std::string_view function);

}  // namespace stand_in
