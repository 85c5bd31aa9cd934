#pragma once

#include <memory>

#include "fusion/step.h"

namespace plait::detail {

/// Adds a step to the calling thread's *tape*: the operators that it has called since something
/// last needed one of them. A tape is planned as a whole and runs as one operation. Returns false,
/// and leaves the step, if that must be pushed instead.
[[nodiscard]] bool record(Engine& engine, std::unique_ptr<Step>& step);

}  // namespace plait::detail
