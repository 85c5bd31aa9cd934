#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/event_count.h"
#include "base/lock.h"
#include "sched/arena.h"
#include "sched/thread_pool.h"

namespace plait::detail {

/// Decides which threads run compute tasks. A thread needs one of `threads` *slots* for that. It is
/// a *worker*, which the pool wakes, or a *caller*: a thread of the program that helps.
///
/// The rule for waking: new work wakes a worker if a slot is free and no worker is searching. One
/// that finds work, or stops searching, looks again for more.
///
/// oneTBB has one worker fewer than there are cores, so the first worker is a plain thread and the
/// others are oneTBB's. When the slots fill the machine, the last is the program's, until that
/// sleeps in a wait. If queued work has waited a millisecond for oneTBB, or for a program that is
/// not using its core to push, a *fallback thread* wakes another worker.
class WorkerPool {
 public:
  enum class Role : std::uint8_t { plain_worker, tbb_worker, caller };

  /// What the workers are for.
  class Work {
   public:
    /// Sees all that was added by a thread that then found no worker wanted.
    [[nodiscard]] virtual bool has_work() noexcept = 0;
    /// Whether work is waiting that a further thread would help with. It compares with its last
    /// call.
    [[nodiscard]] virtual bool backlogged() noexcept = 0;
    /// A worker has arrived, and is searching. It must `leave`.
    virtual void serve(Role role) noexcept = 0;

   protected:
    ~Work() = default;
  };

  WorkerPool(const Settings& settings, Runner& runner, Work& work, bool use_tbb);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  /// Slots are numbered below this. The last number may be shared.
  [[nodiscard]] static unsigned slot_numbers(const Settings& settings) noexcept {
    return static_cast<unsigned>(settings.threads) + 2;
  }

  /// Call after adding work, under a lock that `has_work` passes.
  void notify() noexcept {
    if (wanted()) [[unlikely]]
      wake(1);
  }
  [[nodiscard]] bool wanted() const noexcept { return wanted_.load(); }
  /// Wakes up to `count` workers if there is work.
  void look_again(int count = 1) noexcept {
    if (wanted_.load() && work_.has_work()) wake(count);
  }

  /// A worker stops searching when it gets a slot, and starts again when it gives that back.
  [[nodiscard]] std::optional<unsigned> acquire_slot(Role role, bool insist) noexcept;
  void release_slot(Role role, unsigned slot) noexcept;
  /// Calls `work` in the arena, for the holder of `slot`.
  void run_in_arena(unsigned slot, FunctionRef<void()> work) noexcept;
  /// Whether a worker should give back its slot.
  [[nodiscard]] bool surplus() const noexcept { return surplus_.load(std::memory_order_relaxed); }
  /// For a searching worker. Returns false if it is to stay.
  bool leave(Role role, bool only_if_surplus) noexcept;

  /// A thread of the program is using its core.
  void note_program_busy() noexcept;
  /// How often a caller has had a slot.
  [[nodiscard]] std::uint64_t caller_visits() const noexcept { return caller_visits_.value(); }
  [[nodiscard]] int searchers() const noexcept {
    return searchers_.load(std::memory_order_relaxed);
  }
  void count_sleepers(int change) noexcept;
  void count_lent(int change) noexcept;

  // As those of `Executor`.
  [[nodiscard]] bool busy() noexcept;
  [[nodiscard]] bool saturated() noexcept;
  [[nodiscard]] std::uint64_t wake_ups() const noexcept { return wake_ups_.value(); }
  bool retry_threads(bool stand_in) noexcept;
  void stop() noexcept;
  [[nodiscard]] bool stopped() const noexcept { return stopped_.load(std::memory_order_relaxed); }
  void disown() noexcept PLAIT_UNCHECKED;

 private:
  [[nodiscard]] int workers() const noexcept PLAIT_REQUIRES(lock_) { return running_ + searching_; }
  [[nodiscard]] int free_slots() const noexcept PLAIT_REQUIRES(lock_) {
    return limit_ + lent_ - running_ - callers_;
  }
  /// Whether a core is kept for the program.
  [[nodiscard]] bool reserved() const noexcept PLAIT_REQUIRES(lock_);
  [[nodiscard]] int workers_allowed() const noexcept PLAIT_REQUIRES(lock_);
  void publish() noexcept PLAIT_REQUIRES(lock_);

  void wake(int count) noexcept;
  [[nodiscard]] bool reserve_ticket() noexcept PLAIT_REQUIRES(lock_);
  static void on_ticket(std::uint64_t pool_id) noexcept;
  void arrive(Role role) noexcept;
  void replace_late_workers() noexcept;
  void fall_back() noexcept;

  const Settings& settings_;
  Work& work_;
  const std::uint64_t id_;
  std::unique_ptr<Arena> arena_;  ///< Null in the child of a `fork`, where oneTBB has no workers.

  // What `publish` concludes from the rest.
  alignas(apart) Atomic<bool> wanted_ = true;
  Atomic<bool> surplus_ = false;
  Atomic<bool> stopped_ = false;

  alignas(apart) SpinLock lock_;
  int limit_ PLAIT_GUARDED_BY(lock_);
  int tbb_workers_ PLAIT_GUARDED_BY(lock_) = 0;  ///< That the arena can get.
  int running_ PLAIT_GUARDED_BY(lock_) = 0;      ///< Workers with a slot.
  int searching_ PLAIT_GUARDED_BY(lock_) = 0;    ///< Workers without, the invited too.
  int invited_ PLAIT_GUARDED_BY(lock_) = 0;      ///< Workers that have not arrived.
  int plain_ PLAIT_GUARDED_BY(lock_) = 0;        ///< Plain threads that are here or on their way.
  int plain_invited_ PLAIT_GUARDED_BY(lock_) = 0;
  int callers_ PLAIT_GUARDED_BY(lock_) = 0;  ///< With a slot.
  int lent_ PLAIT_GUARDED_BY(lock_) = 0;     ///< Holders of a slot that are absent.
  int sleepers_ PLAIT_GUARDED_BY(lock_) = 0;
  bool program_idle_ PLAIT_GUARDED_BY(lock_) = false;
  bool program_busy_ PLAIT_GUARDED_BY(lock_) = false;  ///< Since the fallback thread last looked.
  bool tbb_late_ PLAIT_GUARDED_BY(lock_) = false;
  bool falling_back_ PLAIT_GUARDED_BY(lock_) = false;
  Clock::time_point invited_at_ PLAIT_GUARDED_BY(lock_);
  std::vector<unsigned> free_numbers_ PLAIT_GUARDED_BY(lock_);
  std::atomic<int> searchers_ = 0;  ///< A copy of `searching_`.
  Counter caller_visits_;
  Counter wake_ups_;
  /// Threads that are using the pool or its arena, which `stop` neither joins nor counts otherwise.
  Atomic<int> guests_ = 0;

  EventCount stopping_;
  ThreadPool plain_threads_;
  ThreadPool fallback_;
};

}  // namespace plait::detail
