#pragma once

#include <atomic>
#include <cstdint>

#include "operation.h"
#include "plait/engine/function_ref.h"
#include "spin.h"

namespace plait::detail {

/// The parallel loops of running bodies, which idle threads join as guests. A loop's owner runs
/// only its own pieces and needs no guest to finish, so it may hold a lock.
class Loops {
 public:
  using Piece = FunctionRef<void(std::int64_t, std::int64_t)>;

  void run(Core& core, Operation& op, std::int64_t count, std::int64_t grain, Piece piece);

  /// Runs pieces of an open loop, if `admit(its operation)`, until the crew's epoch changes.
  /// Returns whether it joined one.
  bool join(Core& core, FunctionRef<bool(const Operation&)> admit) noexcept;

  /// Sequentially consistent, like `Queue::has_work`.
  [[nodiscard]] bool any() const noexcept { return open_.load() != nullptr; }

  /// For the child of a `fork`.
  void reset() noexcept {
    open_ = nullptr;
    lock_.unlock();
  }

 private:
  struct Loop;
  void close(Loop& loop) noexcept;

  Atomic<Loop*> open_ = nullptr;  ///< A list, newest first, changed under the lock.
  SpinLock lock_;
};

}  // namespace plait::detail
