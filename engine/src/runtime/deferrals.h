#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/tuning.h"
#include "deps/parts.h"
#include "plait/engine/detail/built_in.h"
#include "sched/thread_pool.h"

namespace plait::detail {

[[nodiscard]] inline BuiltIn built_in_for(Clock::duration work) noexcept {
  if (work <= tuning::gather_time) return BuiltIn::slight;
  return work < tuning::poll_time ? BuiltIn::brief : BuiltIn::lengthy;
}

/// Whether the calling thread may run a built-in operation in place of a worker.
[[nodiscard]] bool may_run_built_in(const Settings& settings) noexcept;

/// The work that threads have deferred. Each has a *slot*, which it may share with others.
///
/// A variable has a bit for each slot that names it, and one that says that this slot writes it.
/// Whatever conflicts closes those slots first, under the order lock. So the order is the same as
/// if each addition had been pushed.
///
/// An *obstacle* is a pending operation that is not built in, which alone could hold others up for
/// good. Additions share a slot only if they have the same obstacles, so that none comes to wait
/// for a body, a completion or a lease that it does not depend on.
class Deferrals {
 public:
  explicit Deferrals(Runtime& runtime) noexcept : runtime_(runtime) {}

  /// Has `add` extend the calling thread's slot. Returns false if the accesses must be pushed
  /// instead.
  [[nodiscard]] bool defer(AccessList accesses, AddDeferred add);

  /// The slots that must be closed before this access, a bit for each.
  [[nodiscard]] static std::uint64_t conflicts(const Access& access) noexcept PLAIT_ORDERED {
    const std::uint64_t marks = whole_of(access).deferred;
    return access.mode() != Mode::read || (marks & written) != 0 ? marks & ~written : 0;
  }

  // `close_before` and `close_all` keep the lock, and throw `std::bad_alloc` if a slot stays open.
  // Unless `taken` is null, they may set it to a brief operation that is ready, which the caller
  // must then run or submit.
  void close_before(OrderLock& lock, AccessList accesses,
                    Operation** taken = nullptr) PLAIT_ORDERED {
    if (open_ != 0) [[unlikely]]
      close(lock, conflicts(accesses), taken);
  }
  void close_all(OrderLock& lock, Operation** taken = nullptr) PLAIT_ORDERED {
    close(lock, open_, taken);
  }
  /// Closes every slot, and only warns if memory runs out.
  void close_all_or_warn(OrderLock& lock) noexcept PLAIT_ORDERED;

  /// Call when a built-in operation has been committed.
  void note_obstacle(const OrderLock& lock, Operation& op) const noexcept PLAIT_ORDERED;

  /// Ends the idle timer's thread.
  void stop() noexcept;
  /// Forgets the timer's thread, in the child of a `fork`.
  void restart(const OrderLock& lock) PLAIT_ORDERED;

 private:
  static constexpr unsigned slot_count = 63;
  static constexpr std::uint64_t written = std::uint64_t{1} << slot_count;

  struct Closure {
    void operator()(Context& context) const { work->run(context); }

    std::vector<Var> handles;
    std::unique_ptr<Deferred> work;
  };
  struct Slot {
    Closure closure;
    std::vector<Access> accesses;
    std::vector<OpRef> obstacles;  ///< In push order.
    OpRef last = {};               ///< The operation that it last became.
  };

  [[nodiscard]] static std::uint64_t conflicts(AccessList accesses) noexcept PLAIT_ORDERED;
  [[nodiscard]] OpRef obstacle_behind(const OrderLock& lock,
                                      OpRef earlier) const noexcept PLAIT_ORDERED;
  [[nodiscard]] bool has_same_obstacles(const OrderLock& lock, unsigned number,
                                        AccessList accesses) PLAIT_ORDERED;
  [[nodiscard]] bool try_add(const OrderLock& lock, unsigned number, AccessList accesses,
                             AddDeferred add) PLAIT_ORDERED;
  void close(OrderLock& lock, std::uint64_t slots, Operation** taken = nullptr) PLAIT_ORDERED;
  [[nodiscard]] Operation& push(OrderLock& lock, unsigned number) PLAIT_ORDERED;
  void close_when_idle() noexcept;

  Runtime& runtime_;
  std::uint64_t open_ PLAIT_GUARDED_BY(order_lock) = 0;
  std::uint64_t grown_ PLAIT_GUARDED_BY(order_lock) = 0;  ///< Since the timer last looked.
  std::array<Slot, slot_count> slots_ PLAIT_GUARDED_BY(order_lock);
  std::vector<OpRef> found_ PLAIT_GUARDED_BY(order_lock);

  std::unique_ptr<ThreadPool> timer_ PLAIT_GUARDED_BY(order_lock);
  bool ticking_ PLAIT_GUARDED_BY(order_lock) = false;
  bool stopped_ PLAIT_GUARDED_BY(order_lock) = false;
  EventCount stopping_;
};

}  // namespace plait::detail
