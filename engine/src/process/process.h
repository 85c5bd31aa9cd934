#pragma once

// What the engines of a process have in common: their list, exit and fork.

#include <memory>
#include <vector>

#include "runtime/runtime.h"

namespace plait::detail {

/// Makes a runtime that is drained at exit and across `fork`.
[[nodiscard]] std::shared_ptr<Runtime> make_runtime(const EngineOptions& options);

[[nodiscard]] std::vector<std::shared_ptr<Runtime>> all_runtimes();

}  // namespace plait::detail
