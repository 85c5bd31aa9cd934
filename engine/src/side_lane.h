#pragma once

#include "heap.h"
#include "plain_threads.h"
#include "spin.h"
#include "this_thread.h"

namespace plait::detail {

/// The copy or the blocking lane: ready operations, and plain threads that run them.
class SideLane final : public Team {
 public:
  SideLane(Core& core, const char* name, int threads);

  void add_ready(Operation& op) noexcept;
  bool retry() noexcept { return threads_.retry(); }
  void stop() noexcept { threads_.stop(); }
  /// In the child of a `fork`, makes it harmless to a thread that was in it.
  void disown() noexcept;

 private:
  void lend() noexcept override { count_serving(-1); }
  void reclaim() noexcept override { count_serving(1); }
  void count_serving(int change) noexcept;
  void staff(std::unique_lock<SpinLock> lock) noexcept;
  void serve() noexcept;

  Core& core_;
  SpinLock lock_;
  Heap ready_;
  int limit_;
  int serving_ = 0;
  bool calling_ = false;  ///< One thread at a time, and each calls the next if work is left.
  PlainThreads threads_;
};

}  // namespace plait::detail
