#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>

#include "sched/executor.h"

namespace plait::detail {

/// A parallel loop. Its owner runs nothing but its pieces, and so may hold a lock.
class ParallelLoop final : public Opening {
 public:
  ParallelLoop(const Task& owner, int threads, std::int64_t count, std::int64_t grain,
               LoopPiece piece) noexcept
      : Opening(owner),
        threads_(threads),
        count_(count),
        grain_(grain),
        pieces_(count / grain + (count % grain == 0 ? 0 : 1)),
        piece_(piece) {}

  void run(Executor& executor) {
    executor.offer(*this);
    while (advance()) {
    }
    executor.close(*this);
    if (error_) std::rethrow_exception(error_);
  }

 private:
  bool has_work() const noexcept override { return taken_.load() != pieces_ && !failed_.load(); }

  bool advance() noexcept override {
    // Long runs at first, so that small pieces are cheap; single ones at the end, for balance.
    std::int64_t first = taken_.load(std::memory_order_relaxed);
    std::int64_t last = 0;
    do {
      if (first == pieces_) return false;
      last = first + std::clamp<std::int64_t>((pieces_ - first) / threads_ / 16, 1, 1024);
    } while (!taken_.compare_exchange_weak(first, last, std::memory_order_relaxed));
    try {
      for (; first != last && !failed_.load(std::memory_order_relaxed); ++first) {
        const std::int64_t begin = first * grain_;
        piece_(begin, begin + std::min(grain_, count_ - begin));
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    return !failed_.load(std::memory_order_relaxed);
  }

  const int threads_;
  const std::int64_t count_, grain_, pieces_;
  const LoopPiece piece_;
  Atomic<std::int64_t> taken_ = 0;
  Atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

}  // namespace plait::detail
