#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "sched/cpu_device.h"

namespace plait::detail {

/// Runs compute jobs in the oneTBB arenas of their CPU devices, and lets one caller help.
class ParallelExecutor final : public Executor {
 public:
  /// Throws `Error` if the system refuses it a thread.
  ParallelExecutor(const Settings& settings, Runner& runner, AdaptiveLock& producers,
                   Arena::Limit limit = Arena::limit());

  void require_cpu(unsigned cpu) override;
  bool append(Job& job) noexcept override {
    batching_ = device(job.cpu).try_batch(job, unflushed);
    if (!batching_) link(job);
    return !unflushed.empty();
  }
  void flush(bool /*may_run*/) noexcept override { submit(std::exchange(unflushed, {})); }
  void submit(JobList ready) noexcept override;
  bool batching() const noexcept override { return batching_; }

  void help(WaitPredicate& predicate) noexcept override;
  void run_or_submit(Job& job, WaitPredicate& predicate) noexcept override;
  bool is_short(const Job& job) const noexcept override { return device(job.cpu).is_short(job); }
  bool is_parallel(unsigned cpu) const noexcept override { return device(cpu).place().parallel; }
  void start(unsigned cpu, OfferedWork& work) noexcept override { device(cpu).start(work); }
  void expedite(Job& job) noexcept override;

  int workers() const noexcept override { return static_cast<int>(shared_.indices.size()); }
  bool busy() noexcept override;
  bool saturated() noexcept override { return running() >= shared_.settings.threads; }
  void add_stats(EngineStats& stats) noexcept override;
  bool retry_threads(bool stand_in) noexcept override;
  void stop() noexcept override;

 private:
  [[nodiscard]] CpuDevice& device(unsigned cpu) const noexcept { return *devices_[cpu]; }
  void for_each_device(const auto& visit) const;
  void link(Job& job) noexcept;
  [[nodiscard]] int running() const noexcept;
  [[nodiscard]] bool as_caller(const auto& work) noexcept;
  [[nodiscard]] bool help_once(WaitPredicate& predicate) noexcept;

  /// What this thread has made ready under the producers' lock. oneTBB's wake-ups are system calls,
  /// so they come afterwards.
  static inline constinit thread_local JobList unflushed;
  CpuDevice::Shared shared_;
  std::array<std::unique_ptr<CpuDevice>, Device::max_cpus> devices_;
  Atomic<std::uint64_t> devices_made_ = 0;        ///< A bit for each.
  alignas(cache_padding) bool batching_ = false;  ///< Under the producers' lock.
  alignas(cache_padding) Atomic<bool> has_caller_ = false;
};

}  // namespace plait::detail
