#pragma once

#include <mutex>
#include <utility>

#include "operation.h"
#include "spin.h"
#include "variable.h"

namespace plait::detail {

/// Keeps operations that commute on a variable from running at once. An otherwise ready operation
/// takes its turn at all such variables or at none, so there is no cycle to deadlock in.
class Turns {
 public:
  /// If it returns false, `op` waits, and comes back from a later `give_up`.
  [[nodiscard]] bool take(Operation& op) noexcept {
    const std::lock_guard guard(lock);
    return take_locked(op);
  }

  /// Returns the list of those that got their turn.
  [[nodiscard]] Operation* give_up(Operation& op) noexcept {
    const std::lock_guard guard(lock);
    for (const Use use : op.uses) {
      if (use.mode() == Mode::commute && use.var().holder == &op) use.var().holder = nullptr;
    }
    Operation* ready = nullptr;
    for (const Use use : op.uses) {
      for (Variable& var = use.var(); var.holder == nullptr && var.contenders.top() != nullptr;) {
        Operation& contender = *var.contenders.pop();
        if (take_locked(contender)) contender.next = std::exchange(ready, &contender);
      }
    }
    return ready;
  }

  SpinLock lock;

 private:
  static bool take_locked(Operation& op) noexcept {
    for (const Use use : op.uses) {
      if (use.mode() != Mode::commute || use.var().holder == nullptr) continue;
      op.phase.store(Phase::contending, std::memory_order_relaxed);
      use.var().contenders.push(op);
      return false;
    }
    for (const Use use : op.uses) {
      if (use.mode() == Mode::commute) use.var().holder = &op;
    }
    op.phase.store(Phase::queued, std::memory_order_relaxed);
    return true;
  }
};

}  // namespace plait::detail
