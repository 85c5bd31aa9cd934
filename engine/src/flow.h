#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "queue.h"
#include "spin.h"

namespace plait::detail {

/// Tells a thread whether joining in would only slow the others. Takers share a queue's head, and
/// moving that line between cores takes longer than a tiny body does.
class Flow {
 public:
  /// How long to stay away from a saturated queue. A long body may hold work up for this long.
  static constexpr std::chrono::microseconds pause{8};

  /// Whether, since the last call, operations have been taken faster than sharing would allow.
  [[nodiscard]] bool saturated(const Queues& queues, Clock::time_point now) noexcept {
    constexpr std::chrono::nanoseconds handover(90);
    const std::uint64_t before = std::exchange(taken_, queues.taken());
    count_ = static_cast<std::int64_t>(taken_ - before);
    const Clock::duration elapsed = now - std::exchange(at_, now);
    return count_ >= 4 && count_ * handover >= elapsed;
  }
  /// Whether any were taken between the last two calls.
  [[nodiscard]] bool moved() const noexcept { return count_ > 0; }

  /// Leaves out operations that the caller ran itself.
  void ignore(std::uint64_t count) noexcept { taken_ += count; }

 private:
  std::uint64_t taken_ = 0;
  std::int64_t count_ = 0;
  Clock::time_point at_;
};

}  // namespace plait::detail
