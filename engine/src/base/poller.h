#pragma once

#include <atomic>

#include "plait/engine/detail/polling.h"

namespace plait::detail {

inline constinit std::atomic<const Poller*> process_poller = nullptr;

/// Polls the library that has set a poller, if any has. Returns whether it had work in progress.
inline bool poll_library() noexcept {
  const Poller* const poller = process_poller.load(std::memory_order_acquire);
  return poller != nullptr && poller->poll();
}

/// While it lives, the calling thread leaves the polling to others.
class PollingPause {
 public:
  PollingPause() noexcept {
    if (poller_ != nullptr) poller_->count_sleepers(1);
  }
  PollingPause(const PollingPause&) = delete;
  PollingPause& operator=(const PollingPause&) = delete;
  ~PollingPause() {
    if (poller_ != nullptr) poller_->count_sleepers(-1);
  }

 private:
  const Poller* poller_ = process_poller.load(std::memory_order_acquire);
};

/// Has another thread take over the polling at once.
inline void leave_polling() noexcept { const PollingPause pause; }

}  // namespace plait::detail
