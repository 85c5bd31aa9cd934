#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "sched/cpu_device.h"

namespace plait::detail {

/// One thread's stay in a device's arena: for a ticket, or as a caller that helps. It runs a job,
/// then a successor of that job, and so on, and gives tickets to the other successors.
class Worker {
 public:
  /// `predicate` is null unless the thread is a caller.
  Worker(CpuDevice& device, CpuDevice::Slot& slot, WaitPredicate* predicate) noexcept
      : device_(device), slot_(slot), predicate_(predicate) {}

  /// The ticket of the device's queue has no `job`.
  void run_ticket(Job* job, std::uint64_t seq) noexcept;

  using Candidates = std::span<const WaitPredicate::Candidate>;
  /// Whether `help` is worth entering the arena for.
  [[nodiscard]] static bool sees_work(const CpuDevice& device, const WaitPredicate& predicate,
                                      Candidates candidates) noexcept;
  /// For a caller: runs those of its `candidates` that are ready, and what it wants of the queue
  /// and the ring. Returns whether it found any.
  static bool help(CpuDevice& device, WaitPredicate& predicate, Candidates candidates,
                   Job* first = nullptr) noexcept;

 private:
  using Top = PriorityQueue::Top;
  static constexpr auto relaxed = std::memory_order_relaxed;

  [[nodiscard]] Job* redeem(Job* job, std::uint64_t seq) noexcept;
  void run_jobs(Job* job) noexcept;
  void run_jobs_in_isolation(Job* job) noexcept;
  [[nodiscard]] Job* run(Job& job) noexcept;
  void note_time(std::uint8_t body_class) noexcept;
  [[nodiscard]] Job* choose_successor(JobList ready) noexcept;
  [[nodiscard]] Job* find_job() noexcept;
  [[nodiscard]] Job* find_job_as_caller() noexcept;
  [[nodiscard]] Job* take_urgent(Top least) noexcept;
  [[nodiscard]] std::uint32_t home() const noexcept {
    return (context_.slot * Device::max_cpus) + device_.cpu_ + 1;
  }
  [[nodiscard]] bool is_foreign(const Job& job) const noexcept;
  void hand_back(JobList ready) noexcept;
  [[nodiscard]] bool wants(const Job& job) const noexcept;

  [[nodiscard]] static bool may_claim(const CpuDevice& device,
                                      const WaitPredicate& predicate) noexcept;

  // The ring, in batches.cpp.
  [[nodiscard]] static bool may_drain(const CpuDevice& device,
                                      const WaitPredicate& predicate) noexcept;
  [[nodiscard]] Job* watch() noexcept;
  [[nodiscard]] bool await_backlog() noexcept;
  [[nodiscard]] Job* take_from_ring() noexcept;
  void gather() noexcept;
  void start_draining() noexcept;
  void stop_draining() noexcept;

  CpuDevice& device_;
  CpuDevice::Slot& slot_;
  WaitPredicate* const predicate_;
  Candidates candidates_;
  IsolatedRegion region_{device_.place_};
  RunContext context_{device_.place_.executor,
                      static_cast<unsigned>(&slot_ - device_.slots_.data())};
  bool has_run_ = false;
  bool slice_over_ = false;

  bool draining_ = false;
  std::optional<std::uint8_t> batched_class_;  ///< Of the next job, if that is from the ring.
  std::uint64_t batch_size_ = 0;  ///< Jobs taken since the last look at the ring's tail.
  Clock::time_point looked_at_;   ///< The time of that look.
};

}  // namespace plait::detail
