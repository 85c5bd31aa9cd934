#pragma once

// How a scope's operations are pushed and joined.

#include <string_view>

#include "deps/scope_state.h"
#include "runtime/runtime.h"

namespace plait::detail {

/// Pushes once `request.scope` is under its limit. Throws the scope's failure, unless the request
/// has `always`.
void push_in_scope(Runtime& runtime, Request request);

/// Throws the failure of `scope`, if it has one yet.
void require_healthy(Runtime& runtime, ScopeState& scope);

[[nodiscard]] bool is_pending(Runtime& runtime, const ScopeState& scope) noexcept;
/// Waits for the scope's operations. Throws `Error` if this thread cannot, but none of their
/// failures.
void join(Runtime& runtime, const ScopeState& scope, std::string_view caller);
/// Waits for each of the scope's operations that this thread can wait for, once `join` has thrown.
void join_each(Runtime& runtime, const ScopeState& scope) noexcept;

/// Throws the scope's earliest failure, if it has one. All its failures then count as reported.
void report(Runtime& runtime, ScopeState& scope);
/// If the scope has thrown its earliest failure, marks the failures since then as reported too.
void report_late_failures(Runtime& runtime, ScopeState& scope) noexcept;

}  // namespace plait::detail
