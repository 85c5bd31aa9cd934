#pragma once

// What the orders made by hand run on: plain threads and counters.

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace bench {

/// A count that threads share, alone on its cache line.
class alignas(64) Counter {
 public:
  /// Adds one, and returns the count before.
  int take() { return count_.fetch_add(1, std::memory_order_acq_rel); }
  /// Sets the count, and publishes what this thread has written.
  void publish(int count) { count_.store(count, std::memory_order_release); }
  /// Spins until the count is at least `count`.
  void await(int count) const;

 private:
  std::atomic<int> count_ = 0;
};

/// The caller and `size - 1` threads, which sleep between runs.
class Team {
 public:
  explicit Team(int size);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] int size() const { return static_cast<int>(threads_.size()) + 1; }

  /// Binds each member, the caller too, to a core of its own among those that it may use.
  void bind();

  /// Calls `job(rank)` on every member, and waits.
  void run(const std::function<void(int)>& job);

  /// Calls `job(i)` for each `i` below `count`. A member that is free takes the lowest one left.
  void share(int count, const std::function<void(int)>& job);

 private:
  void serve(int rank);

  Counter ended_;
  const std::function<void(int)>* job_ = nullptr;  // Null tells the threads to end.
  std::atomic<int> runs_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace bench
