#pragma once

#include "runtime/dispatcher.h"

namespace plait::detail {

/// Runs operations that reduce. Each is a writer of the reduced variable, so partial results are
/// combined in push order. But its body does not wait for that variable: only the second call of
/// its closure does, which combines.
class Reductions final : public OperationDriver {
 public:
  explicit Reductions(Runtime& runtime) noexcept : runtime_(runtime) {}

  JobList drive(Operation& op, RunContext& context) noexcept override;

 private:
  [[nodiscard]] bool must_skip(const Operation& op) const noexcept;
  void attempt(Operation& op, RunContext& context) noexcept;
  [[nodiscard]] FailurePtr combine(Operation& op) noexcept;

  Runtime& runtime_;
};

}  // namespace plait::detail
