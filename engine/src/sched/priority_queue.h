#pragma once

#include <cstdint>

#include "base/lock.h"
#include "sched/job.h"

namespace plait::detail {

/// A heap of ready jobs that threads share. The urgency of its first job can be read without a
/// lock.
class PriorityQueue {
 public:
  /// The urgency of the first job.
  enum class Top : std::uint8_t { none, negative, zero, positive };

  [[nodiscard]] Top top() const noexcept { return top_.load(); }

  /// Adds all the jobs in one step, so that a thread takes the most urgent first.
  void add(JobHeap jobs) noexcept {
    const Guard guard(lock_);
    heap_.merge(jobs);
    publish();
  }
  /// Returns null unless the first job is at `least` so urgent, and `wanted`.
  [[nodiscard]] Job* take(Top least, const auto& wanted) noexcept {
    if (top() < least) return nullptr;
    const Guard guard(lock_);
    if (top() < least || !wanted(*heap_.top())) return nullptr;
    Job* const job = heap_.pop();
    publish();
    return job;
  }

 private:
  void publish() noexcept PLAIT_REQUIRES(lock_) {
    const Job* const first = heap_.top();
    const Top now = first == nullptr   ? Top::none
                    : first->rank < 0  ? Top::negative
                    : first->rank == 0 ? Top::zero
                                       : Top::positive;
    if (top() != now) top_.store(now);
  }

  alignas(cache_padding) Atomic<Top> top_ = Top::none;
  alignas(cache_padding) AdaptiveLock lock_;
  JobHeap heap_ PLAIT_GUARDED_BY(lock_);
};

}  // namespace plait::detail
