#pragma once

// How a value is read from outside an operation: by a thread that waits, or a coroutine that
// suspends. It is not part of the supported interface.

#include <coroutine>
#include <exception>
#include <string_view>

#include "plait/engine/function_ref.h"
#include "plait/engine/var.h"

namespace plait::detail {

class Coroutine;

/// Calls `use` at the caller's own turn at the variable, as under `Engine::acquire`. If it is
/// `quick`, it only copies a few bytes, and so may run under the engine's lock.
void at_own_turn(const Access& access, std::string_view caller, bool quick,
                 FunctionRef<void()> use);

/// One `co_await` of a value. It lies in the coroutine's frame.
struct Await {
  /// Returns false if it has its copy already. Otherwise another thread may have resumed the
  /// coroutine by the time that it returns.
  [[nodiscard]] bool suspend(const Var& var, bool quick);

  void (*copy)(Await& self) = nullptr;
  Coroutine* task = nullptr;  ///< Null in another library's coroutine.
  std::coroutine_handle<> frame = nullptr;
  std::exception_ptr error = nullptr;
  Await* next = nullptr;
};

}  // namespace plait::detail
