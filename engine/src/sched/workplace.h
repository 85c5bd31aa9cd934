#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "platform/settings.h"
#include "sched/device_queue.h"
#include "sched/openings.h"
#include "sched/worker_pool.h"

namespace plait::detail {

/// What a slot remembers from one of its holders to the next.
struct alignas(apart) SlotState {
  Counter run, bypassed, batched;
  std::size_t share = 1;  ///< How many tasks it takes from another deque at once.
  Grain vote = Grain::large;
  int votes = 0;       ///< For that, in a row.
  int since_turn = 0;  ///< Tasks run since it last turned to neglected work.
  Clock::time_point turned_at;
};

/// The queues of the devices that have been used.
class DeviceQueues {
 public:
  DeviceQueues(const Settings& settings, Runner& runner) : settings_(settings), runner_(runner) {
    require(0);
  }

  /// Needs the producers' lock.
  void require(unsigned device) {
    if (queues_[device] != nullptr) return;
    const auto& bindings = settings_.bindings;
    const bool bound = device < bindings.size() && CPU_COUNT(&bindings[device]) != 0;
    queues_[device] = std::make_unique<DeviceQueue>(runner_, settings_.threads,
                                                    WorkerPool::slot_numbers(settings_),
                                                    bound ? &bindings[device] : nullptr);
    used_.fetch_or(std::uint64_t{1} << device);
  }

  [[nodiscard]] DeviceQueue& operator[](unsigned device) const noexcept { return *queues_[device]; }
  [[nodiscard]] bool several() const noexcept { return used_.load() != 1; }

  /// Calls `test(queue, device)` on each, going round from `first`, until it is true.
  bool any(const auto& test, unsigned first = 0) const {
    for (auto set = std::rotr(used_.load(), static_cast<int>(first)); set != 0; set &= set - 1) {
      const auto device = (first + static_cast<unsigned>(std::countr_zero(set))) % Device::max_cpus;
      if (test(*queues_[device], device)) return true;
    }
    return false;
  }

 private:
  const Settings& settings_;
  Runner& runner_;
  Atomic<std::uint64_t> used_ = 0;  ///< A bit for each.
  std::array<std::unique_ptr<DeviceQueue>, Device::max_cpus> queues_;
};

/// What the threads of a `ParallelExecutor` share.
struct Workplace {
  Workplace(Executor& owner, const Settings& of_engine, Runner& of_tasks, WorkerPool::Work& work,
            bool use_tbb)
      : executor(owner),
        settings(of_engine),
        runner(of_tasks),
        queues(settings, runner),
        slots(WorkerPool::slot_numbers(settings) - 1),
        pool(settings, runner, work, use_tbb) {}

  Executor& executor;
  const Settings& settings;
  Runner& runner;
  DeviceQueues queues;
  std::vector<SlotState> slots;
  Atomic<bool> long_bodies = false;  ///< Too long to spin through.
  alignas(apart) Openings openings;
  WorkerPool pool;
};

}  // namespace plait::detail
