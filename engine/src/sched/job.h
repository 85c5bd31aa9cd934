#pragma once

// What an executor runs, and the containers that are linked through it. So making a job ready can
// never fail for lack of memory.

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <utility>

#include "base/atomic.h"

namespace plait::detail {

/// An operation as an executor sees it. A ticket may look at a job that has ended, so its memory
/// must stay a job's for as long as the executor is busy.
struct Job {
  /// Clears the inherited priority and the chain hints, before the job is appended.
  void reset_hints() noexcept {
    inherited.store(INT_MIN, std::memory_order_relaxed);
    chain_length.store(0, std::memory_order_relaxed);
    chain_head.store(nullptr, std::memory_order_relaxed);
  }
  [[nodiscard]] int urgency() const noexcept {
    return std::max(priority, inherited.load(std::memory_order_relaxed));
  }
  /// Whether it has no priority, of its own or inherited.
  [[nodiscard]] bool ordinary() const noexcept {
    return priority == 0 && inherited.load(std::memory_order_relaxed) == INT_MIN;
  }

  /// Of all the threads that try for the ready job `number`, one gets it, with all that its
  /// predecessors did. The record may hold another job by now.
  [[nodiscard]] bool claim(std::uint64_t number) noexcept {
    return unclaimed.load(std::memory_order_relaxed) == number &&
           unclaimed.compare_exchange_strong(number, 0, std::memory_order_acquire,
                                             std::memory_order_relaxed);
  }

  // The next three fields belong to the container that holds the job.
  Job* next = nullptr;
  Job* child = nullptr;  ///< The first, in a heap.
  int rank = 0;          ///< Its urgency when it entered a heap.

  int priority = 0;
  std::uint64_t seq = 0;                ///< Its place in the push order.
  Atomic<std::uint64_t> unclaimed = 0;  ///< `seq` while a oneTBB task is on its way to it, or 0.

  // Hints. They may be about a job that has ended, which only changes the order of ready work.
  std::atomic<Job*> chain_head = nullptr;      ///< The first of the jobs that it waits behind.
  std::atomic<int> inherited = INT_MIN;        ///< The priority of something that needs it.
  std::atomic<std::uint8_t> chain_length = 0;  ///< How many jobs it waits behind.

  std::uint8_t cpu = 0;         ///< The CPU device that runs it.
  std::uint8_t body_class = 0;  ///< Shared by bodies of one type; see `GrainTable`.
};

/// Jobs in the order in which they were added.
class [[nodiscard]] JobList {
 public:
  JobList() noexcept = default;
  explicit JobList(Job& job) noexcept { push_back(job); }

  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  [[nodiscard]] bool single() const noexcept { return first_ != nullptr && first_ == last_; }
  [[nodiscard]] Job& front() const noexcept { return *first_; }

  void push_back(Job& job) noexcept {
    if (empty()) {
      first_ = &job;
    } else {
      last_->next = &job;
    }
    last_ = &job;
  }
  void push_front(Job& job) noexcept {
    if (empty()) last_ = &job;
    job.next = std::exchange(first_, &job);
  }
  /// Returns null if it is empty.
  Job* pop_front() noexcept {
    Job* const job = first_;
    if (job != nullptr) first_ = job == last_ ? nullptr : job->next;
    return job;
  }

 private:
  Job* first_ = nullptr;
  Job* last_ = nullptr;
};

/// Jobs by urgency and then in push order: a pairing heap.
class JobHeap {
 public:
  [[nodiscard]] Job* top() const noexcept { return top_; }

  void push(Job& job) noexcept {
    job.rank = job.urgency();
    job.next = nullptr;
    job.child = nullptr;
    top_ = meld(top_, &job);
  }
  void merge(JobHeap other) noexcept {
    if (other.top_ != nullptr) top_ = meld(top_, other.top_);
  }

  /// Returns null if it is empty.
  Job* pop() noexcept {
    Job* const first = top_;
    if (first == nullptr) return nullptr;
    Job* pairs = nullptr;
    for (Job* rest = first->child; rest != nullptr;) {
      Job* const a = std::exchange(rest, rest->next);
      Job* const b = rest == nullptr ? nullptr : std::exchange(rest, rest->next);
      Job* const pair = meld(b, a);
      pair->next = std::exchange(pairs, pair);
    }
    top_ = nullptr;
    while (pairs != nullptr) top_ = meld(top_, std::exchange(pairs, pairs->next));
    return first;
  }

  [[nodiscard]] static bool runs_before(const Job& a, const Job& b) noexcept {
    return a.rank != b.rank ? a.rank > b.rank : a.seq < b.seq;
  }

 private:
  /// Only `a` may be null.
  static Job* meld(Job* a, Job* b) noexcept {
    if (a == nullptr) return b;
    if (runs_before(*b, *a)) std::swap(a, b);
    b->next = std::exchange(a->child, b);
    return a;
  }

  Job* top_ = nullptr;
};

}  // namespace plait::detail
