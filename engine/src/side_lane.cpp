#include "side_lane.h"

#include "core.h"
#include "process.h"

namespace plait::detail {

SideLane::SideLane(Core& core, const char* name, int threads)
    : core_(core), limit_(threads), threads_(core, name, [this] { serve(); }) {}

void SideLane::add_ready(Operation& op) noexcept {
  std::unique_lock lock(lock_);
  ready_.push(op);
  staff(std::move(lock));
}

void SideLane::count_serving(int change) noexcept {
  std::unique_lock lock(lock_);
  serving_ += change;
  staff(std::move(lock));
}

void SideLane::staff(std::unique_lock<SpinLock> lock) noexcept {
  if (ready_.top() == nullptr || serving_ >= limit_ || calling_) return;
  calling_ = true;
  ++serving_;
  lock.unlock();
  threads_.call();
}

void SideLane::serve() noexcept {
  current = this;
  guard_exit();
  std::unique_lock lock(lock_);
  calling_ = false;
  while (ready_.top() != nullptr && serving_ <= limit_) {
    Operation& op = *ready_.pop();
    staff(std::move(lock));
    core_.hand_over(core_.run(op));
    lock = std::unique_lock(lock_);
  }
  --serving_;
  current = nullptr;
}

void SideLane::disown() noexcept {
  ready_ = {};
  lock_.unlock();
}

}  // namespace plait::detail
