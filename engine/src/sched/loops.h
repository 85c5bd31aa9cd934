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

  /// Runs pieces of an open loop, if `admit(its owner)`, until it should `leave`. Returns whether
  /// it joined one.
  bool join(FunctionRef<bool(const Task&)> admit, FunctionRef<bool()> leave) noexcept;

  [[nodiscard]] bool any() const noexcept { return open_.load() != nullptr; }

 private:
  struct Loop;
  void close(Loop& loop) noexcept;

  const int threads_;
  Atomic<Loop*> open_ = nullptr;  ///< A list, newest first, changed under the lock.
  SpinLock lock_;
};

}  // namespace plait::detail
