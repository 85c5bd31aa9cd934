#pragma once

// Work that a caller does itself, with no operation. It is not part of the supported interface.

#include <cstdint>
#include <string>

#include "plait/engine.h"

namespace plait::detail {

/// Calls `use` under the order lock, in place of an operation that was pushed now. Returns false,
/// having done nothing, in a body, if `var` has failed, or if such an operation would have to wait.
[[nodiscard]] bool use_if_ready(const Var& var, Mode mode, FunctionRef<void()> use);

/// Whether `var` is its variable's only handle, and only its version tells that variable from one
/// that was made now, outside a body.
[[nodiscard]] bool is_as_new(const Var& var) noexcept;

/// The present, for `trace_call`.
[[nodiscard]] std::uint64_t trace_clock() noexcept;

/// If a trace is running, adds what this thread has done since `started`. Only then is `name`
/// called.
void trace_call(Engine& engine, std::uint64_t started, FunctionRef<std::string()> name);

}  // namespace plait::detail
