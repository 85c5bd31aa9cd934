#pragma once

#include "base/lock.h"
#include "plait/engine/function_ref.h"
#include "sched/task.h"

namespace plait::detail {

/// Work inside a running task, which idle threads may join as guests: a loop, or children. Its
/// owner needs no guest in order to finish.
class Opening {
 public:
  explicit Opening(const Task& owner) noexcept : owner_(owner) {}
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;

  /// Sees all that was added before an `offer` that found it listed. It is called under a lock.
  [[nodiscard]] virtual bool has_work() const noexcept = 0;
  /// Does some of the work. Returns false if it found none.
  virtual bool advance() noexcept = 0;

 protected:
  ~Opening() = default;

 private:
  friend class Openings;
  const Task& owner_;
  Atomic<Opening*> next_ = nullptr;
  Atomic<bool> listed_ = false;
  Atomic<int> guests_ = 0;
};

/// The openings that may have work. A search drops those that have none.
class Openings {
 public:
  /// Call after adding work to it.
  void offer(Opening& opening) noexcept {
    if (!opening.listed_.load()) list(opening);
  }
  /// Returns once no guest is in it, or can come.
  void close(Opening& opening) noexcept;

  using OwnerTest = FunctionRef<bool(const Task&)>;

  /// Works in one whose owner is `wanted`, if `admit(owner)`, until it should `leave`. Returns
  /// whether it joined one. `wanted` is called under a lock.
  bool join(OwnerTest wanted, OwnerTest admit, FunctionRef<bool()> leave) noexcept;
  [[nodiscard]] bool any(OwnerTest wanted) noexcept;

  /// For the child of a `fork`.
  void disown() noexcept { lock_.reset(); }

 private:
  void list(Opening& opening) noexcept;
  [[nodiscard]] Opening* find(OwnerTest wanted) noexcept PLAIT_REQUIRES(lock_);

  Atomic<Opening*> first_ = nullptr;  ///< A list, newest first, changed under the lock.
  SpinLock lock_;
};

}  // namespace plait::detail
