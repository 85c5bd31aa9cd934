#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "spin.h"

namespace plait::detail {

/// Keeps an engine's state alive for its variables. They are made on one core and freed on another,
/// so while the engine lives the two are counted on separate cache lines.
class Keeper {
 public:
  void keep(std::shared_ptr<void> state) noexcept { state_ = std::move(state); }

  void add() noexcept {
    if (added_.fetch_add(1, std::memory_order_relaxed) >= bias)
      balance_.fetch_add(1, std::memory_order_relaxed);
  }
  /// May destroy the state, and this with it.
  void remove() noexcept { change(-1); }
  /// From now on the last `remove` lets go of the state.
  void let_go() noexcept { change(added_.fetch_add(bias, std::memory_order_relaxed) - bias); }

 private:
  static constexpr std::int64_t bias = std::int64_t{1} << 61U;

  void change(std::int64_t amount) noexcept {
    if (balance_.fetch_add(amount, std::memory_order_acq_rel) + amount != 0) return;
    const std::shared_ptr<void> last = std::move(state_);
  }

  alignas(apart) Atomic<std::int64_t> added_ = 0;
  alignas(apart) Atomic<std::int64_t> balance_ = bias;
  std::shared_ptr<void> state_;
};

}  // namespace plait::detail
