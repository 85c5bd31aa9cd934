#pragma once

// How a scope's operations are pushed and joined.

#include <string_view>

#include "deps/scope_state.h"
#include "runtime/runtime.h"

namespace plait::detail {

/// As `Runtime::push`, once `request.scope` has room. Throws its failure, unless for `always`.
void push_in_scope(Runtime& runtime, Request request);

/// Throws the failure of `scope`, if it has one yet, as a push does.
void require_healthy(Runtime& runtime, ScopeState& scope);

[[nodiscard]] bool is_pending(Runtime& runtime, const ScopeState& scope) noexcept;
/// Waits for its operations, and throws only as `Wait` does.
void join(Runtime& runtime, const ScopeState& scope, std::string_view caller);
/// Waits for those that this thread can, once `join` has thrown.
void join_each(Runtime& runtime, const ScopeState& scope) noexcept;

/// Throws its earliest failure, if it has one. All then count as reported.
void report(Runtime& runtime, ScopeState& scope);
/// If it has thrown its earliest failure, those that have come since count as reported too.
void report_late_failures(Runtime& runtime, ScopeState& scope) noexcept;

}  // namespace plait::detail
