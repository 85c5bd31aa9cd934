#pragma once

#include <exception>

#include "deps/operation.h"
#include "sched/family.h"

namespace plait::detail {

/// What all the `TaskGroup`s of one operation share. The operation keeps it.
class Children final : public Resource {
 public:
  Children(Runtime& of_engine, Operation& owner, Executor& executor, unsigned slots,
           Family::Run run)
      : runtime(of_engine), op(owner), family(owner, executor, slots, run) {}

  /// Has the operation fail with `error`, which no wait has thrown, unless it has such a one.
  void leave_unclaimed(const std::exception_ptr& error) noexcept {
    const Guard guard(errors);
    if (!unclaimed_) unclaimed_ = error;
  }
  /// Call when its body has ended.
  [[nodiscard]] static std::exception_ptr unclaimed(const Operation& op) noexcept {
    const Children* const children = op.children.load(std::memory_order_relaxed);
    return children == nullptr ? nullptr : children->unclaimed_;
  }

  Runtime& runtime;
  Operation& op;
  Family family;
  SpinLock errors;  ///< Guards the groups' exceptions while their children run.

 private:
  std::exception_ptr unclaimed_;
};

}  // namespace plait::detail
