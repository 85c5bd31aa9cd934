#pragma once

#include "runtime/dispatcher.h"

namespace plait::detail {

/// Runs bodies that return a `Task`. While one is suspended its operation is open, as if it awaited
/// a completion. When it is woken, that same operation is queued again.
class Coroutines final : public OperationDriver {
 public:
  explicit Coroutines(Runtime& runtime) noexcept : runtime_(runtime) {}

  JobList drive(Operation& op, RunContext& context) noexcept override;

 private:
  Runtime& runtime_;
};

/// Runs awaits of values. An await is a small operation that reads the value: it copies that for
/// the coroutine and wakes it. So the coroutine goes on without holding the value. Neighbouring
/// awaits of one value share an operation.
class Awaits final : public OperationDriver {
 public:
  explicit Awaits(Runtime& runtime) noexcept : runtime_(runtime) {}

  /// Starts an await of `var`. Returns false if it has its copy already; otherwise another thread
  /// may have resumed the coroutine by the time that this returns.
  [[nodiscard]] bool add(Await& await, const Var& var, bool quick);
  JobList drive(Operation& op, RunContext& context) noexcept override;

 private:
  void wake(Await& await) noexcept;

  Runtime& runtime_;
};

}  // namespace plait::detail
