#pragma once

#include <cstdint>

#include "base/lock.h"
#include "sched/executor.h"

namespace plait::detail {

/// The parallel loops of running tasks, which idle threads join as guests. A loop's owner runs only
/// its own pieces and needs no guest to finish, so it may hold a lock.
class Loops {
 public:
  explicit Loops(int threads) noexcept : threads_(threads) {}

  /// Calls `announce` once guests can join.
  void run(const Task& owner, std::int64_t count, std::int64_t grain, LoopPiece piece,
           FunctionRef<void()> announce);

  using OwnerTest = FunctionRef<bool(const Task&)>;

  /// Runs pieces of an open loop whose owner is `wanted`, if `admit(owner)`, until it should
  /// `leave`. Returns whether it joined one. `wanted` is called under a lock.
  bool join(OwnerTest wanted, OwnerTest admit, FunctionRef<bool()> leave) noexcept;
  [[nodiscard]] bool any(OwnerTest wanted) noexcept;

 private:
  struct Loop;
  [[nodiscard]] Loop* find(OwnerTest wanted) const noexcept PLAIT_REQUIRES(lock_);
  void close(Loop& loop) noexcept;

  const int threads_;
  Atomic<Loop*> open_ = nullptr;  ///< A list, newest first, changed under the lock.
  SpinLock lock_;
};

}  // namespace plait::detail
