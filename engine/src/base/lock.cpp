#include "base/lock.h"

#include "base/event_count.h"

namespace plait::detail {

[[gnu::noinline]] void AdaptiveLock::contend() noexcept {
  for (Backoff backoff; !backoff.exhausted();) {
    backoff();
    if (word_.load(std::memory_order_relaxed) == free && try_take()) return;
  }
  // Others may have parked too, so this thread takes the lock as `contended`.
  while (word_.exchange(contended, std::memory_order_acquire) != free)
    syscall(SYS_futex, &word_, FUTEX_WAIT_PRIVATE, contended, nullptr);
  handovers_.fetch_add(1);
  parking_spot(this).notify();
}

[[gnu::noinline]] bool AdaptiveLock::wake_one() noexcept {
  return syscall(SYS_futex, &word_, FUTEX_WAKE_PRIVATE, 1) > 0;
}

[[gnu::noinline]] void AdaptiveLock::tell_locked() noexcept {
  if (shown_) tsan::acquire(this);
  tsan::begin_ignoring();
}

[[gnu::noinline]] void AdaptiveLock::tell_unlocking() noexcept {
  tsan::end_ignoring();
  if (shown_) tsan::release(this);
}

bool AdaptiveLock::yield() noexcept {
  if (word_.load(std::memory_order_relaxed) != contended) return false;
  const std::uint32_t before = handovers_.load();
  if (tsan::must_tell()) tell_unlocking();
  word_.store(free, std::memory_order_release);
  // Otherwise this thread would have the lock again long before the other was awake.
  if (wake_one()) parking_spot(this).wait_until([&] { return handovers_.load() != before; });
  if (!try_take()) contend();
  if (tsan::must_tell()) tell_locked();
  return true;
}

}  // namespace plait::detail
