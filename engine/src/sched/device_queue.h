#pragma once

#include <sched.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/lock.h"
#include "sched/executor.h"
#include "sched/ring.h"
#include "sched/task_deque.h"

namespace plait::detail {

/// How long a device's bodies have lately been.
enum class Grain : std::uint8_t {
  tiny,   ///< Shorter than handing one to another core.
  small,  ///< Shorter than linking one and finding its successors.
  large,
};

/// One CPU device's compute tasks.
///
/// Unless bodies are large it is *batching*: new tasks go unlinked into a ring, and are taken in
/// order. Otherwise a task is linked as it is pushed, so that the end of one finds its
/// successors, and ready tasks wait in deques: one for each slot, and shared ones for those that
/// were ready at the push. Tasks with a priority wait in a heap.
class DeviceQueue {
 public:
  /// With one thread the order is fixed: it always batches, and has only the ring and the heap.
  DeviceQueue(Runner& runner, int threads, unsigned slots, const cpu_set_t* binding);

  /// Returns false if there is no new work for a thread. Needs the producers' lock.
  [[nodiscard]] bool append(Task& task) noexcept {
    if (task.priority != 0 || !batching()) return link(task);
    while (!ring_.push(task)) link_oldest();
    return true;
  }
  /// Ready tasks go to the front of `slot`'s deque, or to the shared one.
  void add_local(TaskList ready, unsigned slot) noexcept;
  void add_shared(TaskList ready) noexcept;
  void expedite(Task& task) noexcept;

  /// Whether a task in the heap goes before all ordinary ones.
  [[nodiscard]] bool urgent() const noexcept {
    return top_.load(std::memory_order_relaxed) == Top::first;
  }
  /// Whether a thread may run `task`, which it has just made ready, next.
  [[nodiscard]] bool may_bypass(const Task& task, bool alone) const noexcept {
    return !urgent() && (alone ? task.urgency() >= 0 : !in_order_ && task.ordinary());
  }

  // These return null if there is no task that `goal`, if not null, wants.
  /// From the heap.
  [[nodiscard]] Task* take_ranked(Goal* goal) noexcept;
  /// From `slot`'s deque, or else it moves up to `share` tasks there from another.
  [[nodiscard]] Task* take(unsigned slot, Goal* goal, std::size_t share) noexcept;
  /// The task that has waited longest in the next deque, going round.
  [[nodiscard]] Task* take_neglected(Goal* goal) noexcept;
  /// From the ring, as `Ring::pop`.
  [[nodiscard]] Task* take_unlinked(bool look) noexcept {
    return ring_.pop(look, [this](const Task& task) { runner_.prefetch(task); });
  }
  /// Returns false if the ring was empty.
  bool link_oldest() noexcept;

  [[nodiscard]] Grain grain() const noexcept { return grain_.load(std::memory_order_relaxed); }
  void set_grain(Grain grain) noexcept {
    if (!in_order_ && grain != this->grain()) grain_.store(grain);
  }
  [[nodiscard]] bool batching() const noexcept { return grain() != Grain::large; }
  /// Tiny tasks are drained by one thread at a time.
  [[nodiscard]] bool try_drain() noexcept { return !drained_.exchange(true); }
  void stop_draining() noexcept { drained_.store(false, std::memory_order_release); }
  [[nodiscard]] bool being_drained() const noexcept {
    return grain() == Grain::tiny && drained_.load();
  }

  /// A thread that waits for one task after another mostly wants the oldest. After this, workers
  /// leave it that end of a short queue, for a few tasks each.
  void leave_oldest() noexcept { from_back_.store(deques_.size() / 2, std::memory_order_relaxed); }

  /// The cores that its tasks must run on, or null. It runs no more tasks at once than those.
  [[nodiscard]] const cpu_set_t* binding() const noexcept { return binding_; }
  [[nodiscard]] bool try_occupy() noexcept;
  void occupy() noexcept { vacancies_.fetch_sub(1); }
  void vacate() noexcept { vacancies_.fetch_add(1); }
  [[nodiscard]] bool full() const noexcept { return binding_ != nullptr && vacancies_.load() <= 0; }

  [[nodiscard]] bool has_ready() const noexcept;
  [[nodiscard]] const auto& ring() const noexcept { return ring_; }
  /// Afterwards, tasks that other threads were adding to the heap or a deque can be seen.
  void pass() const noexcept;

 private:
  enum class Top : std::uint8_t { none, last, first };
  /// A shared deque for the heads of chains of under 8 tasks, under 64, under 512, and longer.
  static constexpr unsigned levels = 4;

  bool link(Task& task) noexcept;
  /// Moves those with a priority to the heap, and returns the others.
  TaskList rank(TaskList ready) noexcept;
  void note_top() noexcept PLAIT_REQUIRES(heap_lock_);

  Runner& runner_;
  const bool in_order_;
  const cpu_set_t* const binding_;
  std::vector<TaskDeque> deques_;  ///< The shared ones, and then the slots'.
  Atomic<Grain> grain_;

  alignas(apart) Atomic<Top> top_ = Top::none;  ///< Written under the heap's lock.
  alignas(apart) SpinLock heap_lock_;
  TaskHeap heap_ PLAIT_GUARDED_BY(heap_lock_);

  alignas(apart) Atomic<bool> drained_ = false;
  Atomic<int> vacancies_;
  Atomic<std::size_t> turns_ = 0;
  std::atomic<std::size_t> from_back_ = 0;  ///< See `leave_oldest`.
  Ring<4096> ring_;
};

}  // namespace plait::detail
