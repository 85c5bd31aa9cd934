#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sched/grain.h"
#include "sched/priority_queue.h"
#include "sched/region.h"
#include "sched/ring.h"
#include "sched/thread_pool.h"

namespace plait::detail {

/// How many compute bodies a device runs at once, and how many of them on oneTBB's workers.
struct Concurrency {
  Concurrency(int wanted, Arena::Limit limit) noexcept
      : threads(limit.set_by_host ? std::min(wanted, limit.threads) : wanted),
        workers(std::min(threads, limit.threads) - 1) {}

  [[nodiscard]] int plain() const noexcept { return threads - workers; }

  int threads, workers;
};

/// One CPU device: a oneTBB arena, and the three ways in which a job reaches a thread there.
///
/// - An ordinary ready job gets a *ticket*: a task that claims the job, unless a waiter has.
/// - Jobs with a priority wait in a queue, which has one ticket of its own.
/// - Short jobs go unlinked into a ring. While that holds any, one ticket, the *watcher's*, is
///   queued or runs no body. So no job is stranded behind a long one.
class CpuDevice {
 public:
  /// What all of an engine's devices use.
  struct Shared {
    Executor& executor;
    const Settings& settings;
    Runner& runner;
    AdaptiveLock& producers;
    const Arena::Limit limit;
    WorkerIndices indices;
  };

  /// Throws `Error` if the system refuses it a thread.
  CpuDevice(Shared& shared, unsigned cpu);
  CpuDevice(const CpuDevice&) = delete;
  CpuDevice& operator=(const CpuDevice&) = delete;
  /// An engine whose constructor throws has not stopped it.
  ~CpuDevice() {
    if (arena_) stop();
  }

  /// Puts a short job in the ring. Returns false if the job is to be linked instead. Jobs that the
  /// caller must `submit` go to `ready`. Needs the producers' lock.
  [[nodiscard]] bool try_batch(Job& job, JobList& ready) noexcept {
    // Among longer jobs, a short one that waited in the ring would hold up its successors.
    const Grain grain = grains_.of(job.body_class);
    if (!job.ordinary() || grain < Grain::small) short_run_ = 0;
    if (short_run_ != shortest_batch) {
      ++short_run_;
      return false;
    }
    if (batch_grain_.load(std::memory_order_relaxed) != grain) batch_grain_.store(grain);
    while (!ring_.push(job)) link_oldest(ready);
    if (!watched_.load() && !watched_.exchange(true)) [[unlikely]]
      ready.push_back(appoint_watcher(job.seq));
    return true;
  }
  /// Links the ring's jobs up to `job`, if that may be among them.
  void unbatch(const Job& job, JobList& ready) noexcept;

  /// Takes ready jobs from any thread.
  void submit(JobList ready) noexcept;

  /// Has one of the device's threads run `work`.
  void start(OfferedWork& work) noexcept;

  [[nodiscard]] bool is_short(const Job& job) const noexcept {
    return grains_.of(job.body_class) != Grain::large;
  }
  [[nodiscard]] bool admits_callers() const noexcept { return binding_ == nullptr; }
  [[nodiscard]] const IsolatedRegion::Place& place() const noexcept { return place_; }

  /// Whether any ticket has yet to start.
  [[nodiscard]] bool has_queued() const noexcept;
  /// How many tickets have not ended. A caller that helps counts as one. It is never too low.
  [[nodiscard]] std::uint64_t outstanding() const noexcept;
  /// Roughly how many threads are running jobs.
  [[nodiscard]] int running() const noexcept;
  /// Whether it has a job for every core, running or queued, and runs a body of a long type.
  [[nodiscard]] bool stays_full() const noexcept;
  void add_stats(EngineStats& stats) const noexcept;

  /// For a body that calls `exit`: another thread takes its place.
  void replace_exiting_thread() noexcept;
  [[nodiscard]] bool has_exiting_thread() const noexcept { return has_stand_in_.load(); }

  // Asks again for threads that the system refused, and returns whether any is still lacking.
  bool retry_threads() noexcept { return threads_.retry(false); }
  /// Waits for the tickets that are left, and ends the threads.
  void stop() noexcept;

 private:
  friend class Worker;
  using Top = PriorityQueue::Top;
  static constexpr unsigned shortest_batch = 8;

  /// The ticket of the queue has no job.
  struct Ticket {
    Job* job;
    std::uint64_t seq;
  };
  /// What belongs to one slot of the arena. The last is for all threads outside it.
  struct alignas(cache_padding) Slot {
    void hand_over(std::size_t tickets, Slot& other) noexcept {
      other.unstarted.fetch_add(static_cast<int>(tickets));
      unstarted.fetch_sub(static_cast<int>(tickets));
    }

    CpuDevice* device = nullptr;
    Atomic<int> unstarted = 0;                    ///< Its own tickets that have not started.
    Atomic<std::uint64_t> issued = 0, ended = 0;  ///< Tickets.
    Atomic<bool> in_ticket = false;
    std::atomic<std::uint64_t> drained = 0;  ///< Jobs run by a drainer, with their successors.
    std::atomic<std::uint64_t> run = 0, bypassed = 0, batched = 0;
    // Hints. Each holder of the slot takes them over from the last without a lock.
    std::atomic<int> until_timed = 0;
    std::atomic<int> since_ticket = 0;  ///< Jobs run since one that came by its own ticket.
    std::atomic<Clock::time_point> slice_start;  ///< Unset until a job has been timed.
    std::atomic<bool> slice_over = false;
    std::atomic<bool> in_long_body = false;
  };

  /// What a plain thread does for as long as the device lives.
  void serve() noexcept;
  void count_issued(Slot& issuer, std::size_t count) noexcept;
  void count_ended(Slot& slot) noexcept;
  /// Calls `work` for a ticket that oneTBB has started.
  void run_ticket(Slot& issuer, const auto& work) noexcept;
  /// Queues ready jobs. A thread of the arena gives its `slot`, so that they stay near.
  void issue(JobList ready, Slot* slot) noexcept;
  /// Tickets of the last slot are enqueued, and those of any other are spawned.
  void issue_tickets(JobList ready, Slot& issuer) noexcept;
  /// Hands oneTBB tickets that have been counted, as one task if they are several.
  void send(std::span<const Ticket> tickets, Slot& issuer) noexcept;
  void add_urgent(JobHeap jobs) noexcept;
  /// The least urgency for which a job in the queue may start now.
  [[nodiscard]] Top least_startable() const noexcept;
  /// Gives the queue a ticket, if it needs one.
  void advertise_urgent() noexcept;
  /// Whether a thread is to enqueue these spawned tickets, and so get to older work. If so, they
  /// count as the outside's from now on.
  [[nodiscard]] bool yields_to_outside(Slot& slot, Slot& issuer, std::size_t count) noexcept;
  static void on_offered_work(void* device, void* work, std::uint64_t /*unused*/) noexcept;
  static void on_bundle(void* issuer, void* tickets, std::uint64_t count) noexcept;
  static void on_ticket(void* issuer, void* job, std::uint64_t seq) noexcept;

  [[nodiscard]] auto take_unlinked(bool look) noexcept {
    return ring_.pop(look, [this](const Job& job) { shared_.runner.prefetch(job); });
  }
  [[nodiscard]] std::uint64_t drained() const noexcept;
  /// Returns the number of the job that it has linked, or 0 if the ring was empty.
  std::uint64_t link_oldest(JobList& ready) noexcept;
  [[nodiscard]] Job& appoint_watcher(std::uint64_t seq) noexcept;
  /// For the watcher. Returns false if the ring is not empty, and the thread is still the watcher.
  [[nodiscard]] bool try_resign() noexcept;

  Shared& shared_;
  const unsigned cpu_;
  const cpu_set_t* const binding_;
  const Concurrency concurrency_;
  const IsolatedRegion::Place place_;
  std::vector<Slot> slots_;
  std::optional<Arena> arena_;
  ThreadPool threads_;
  std::mutex only_body_;  ///< Held around jobs if there is one thread, so that a caller may help.
  Atomic<bool> stopped_ = false;   ///< It takes no more jobs.
  Atomic<bool> finished_ = false;  ///< No job is left, so the plain threads end.
  Atomic<bool> has_stand_in_ = false;
  EventCount has_work_;  ///< Idle plain threads sleep here.

  GrainTable grains_;
  PriorityQueue urgent_;
  Atomic<bool> urgent_has_ticket_ = false;
  alignas(cache_padding) Atomic<int> submitting_ = 0;

  alignas(cache_padding) unsigned short_run_ = 0;  ///< Under the producers' lock.
  Atomic<bool> watched_ = false;
  alignas(cache_padding) Job watcher_;  ///< It stands for the ring, and belongs to the watcher.
  alignas(cache_padding) Atomic<Grain> batch_grain_ = Grain::tiny;  ///< Of the ring's newest job.
  Atomic<int> drainers_ = 0;  ///< Threads that are taking from the ring.
  Atomic<const void*> newest_drainer_ = nullptr;
  Ring<4096> ring_;
};

}  // namespace plait::detail
