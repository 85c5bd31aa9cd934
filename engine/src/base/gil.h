#pragma once

#include <atomic>
#include <utility>

#include "base/spin.h"
#include "base/tuning.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {

/// While it lives, the calling thread does without its interpreter's lock, if it held one: the work
/// that it waits for may need that lock. It must not end under one of the engine's.
class ScopedGilRelease {
 public:
  static inline constinit std::atomic<const Interpreter*> interpreter = nullptr;

  ScopedGilRelease() noexcept
      : interpreter_(interpreter.load(std::memory_order_acquire)),
        token_(interpreter_ == nullptr ? nullptr : interpreter_->release()) {}
  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;
  ~ScopedGilRelease() {
    if (interpreted()) interpreter_->resume(token_);
  }

  [[nodiscard]] bool interpreted() const noexcept { return token_ != nullptr; }

  /// Throws if the interpreter wants the wait to be given up.
  void poll(Clock::time_point now) {
    if (!interpreted() || now < next_poll_) return;
    const bool is_first = next_poll_ == Clock::time_point();
    next_poll_ = now + tuning::poll_time;
    if (!is_first) interpreter_->poll(token_);
  }

 private:
  const Interpreter* interpreter_;
  void* token_;
  Clock::time_point next_poll_;
};

}  // namespace plait::detail
