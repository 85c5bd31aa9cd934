#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/assert.h"
#include "sched/arena.h"
#include "sched/executor.h"
#include "sched/worker_indices.h"

namespace plait::detail {

class CpuDevice;

/// One isolated stretch of oneTBB work: the bodies that a task runs, or a loop. Only a thread in
/// the region takes up its children while it waits, so the region joins those that are left at its
/// end.
class IsolatedRegion {
 public:
  /// Where compute work runs. Without a device there is one thread, and its index is 0.
  struct Place {
    Executor* executor;
    Runner* runner;
    CpuDevice* device = nullptr;
    WorkerIndices* indices = nullptr;
    bool parallel = false;  ///< Whether another thread could take a piece or a child.
  };

  explicit IsolatedRegion(const Place& place) noexcept : place_(place) {}
  IsolatedRegion(const IsolatedRegion&) = delete;
  IsolatedRegion& operator=(const IsolatedRegion&) = delete;
  ~IsolatedRegion() { PLAIT_ASSERT(children_.load() == nullptr); }

  /// The innermost that the calling thread is in, or null.
  [[nodiscard]] static IsolatedRegion* current() noexcept { return innermost; }
  [[nodiscard]] const Place& place() const noexcept { return place_; }

  /// While it lives, the calling thread is in a region. A caller is a thread of the program.
  class Member {
   public:
    explicit Member(IsolatedRegion& region, bool is_caller = false) noexcept;
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member();

   private:
    IsolatedRegion* outer_;
    Executor* outer_executor_;
    int outer_wanted_;
  };

  /// The calling member's value of `Context::worker`, or nothing if all are taken.
  [[nodiscard]] std::optional<std::size_t> worker_index() const noexcept;

  /// Calls `work` as the member of a new region.
  static void run(const Place& place, FunctionRef<void()> work) noexcept;
  /// For a member: shares [0, count) among the members of a new region. `range` must not throw.
  void parallel_for(std::int64_t count,
                    FunctionRef<void(std::int64_t, std::int64_t)> range) const noexcept;

  /// The group that counts all children that members have spawned.
  [[nodiscard]] ArenaGroup& children() { return make_once(children_); }
  /// For the thread that made the region, when no other member can start a child of its own accord.
  void join_children() noexcept {
    if (children_.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
      join();
  }

 private:
  void join() noexcept;

  static inline constinit thread_local IsolatedRegion* innermost = nullptr;
  static inline constinit thread_local std::optional<std::size_t> own_index;
  const Place& place_;
  Atomic<ArenaGroup*> children_ = nullptr;
};

}  // namespace plait::detail
