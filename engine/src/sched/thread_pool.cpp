#include "sched/thread_pool.h"

#include <exception>
#include <utility>

#include "base/text.h"
#include "base/tuning.h"
#include "platform/thread.h"

namespace plait::detail {

void ThreadPool::call() noexcept {
  Guard guard(mutex_);
  if (stopped_) return;
  if (Thread* const thread = idle_) {
    idle_ = thread->next;
    thread->called = true;
    guard.unlock();
    thread->wake_up.notify();
  } else if (!start()) {
    unanswered_.fetch_add(1);
    runner_.on_thread_refused();
  }
}

bool ThreadPool::retry(bool stand_in) noexcept {
  if (unanswered_.load() == 0) return false;
  Guard guard(mutex_);
  while (!stopped_ && unanswered_.load() != 0 && start()) unanswered_.fetch_sub(1);
  if (stopped_ || unanswered_.load() == 0) return false;
  if (stand_in) {
    unanswered_.fetch_sub(1);
    guard.unlock();
    function_();
  }
  return true;
}

void ThreadPool::stop() noexcept {
  Guard guard(mutex_);
  stopped_ = true;
  for (Thread* thread = idle_; thread != nullptr; thread = thread->next) thread->wake_up.notify();
  while (alive_ != 0) {
    const EventCount::Key key = ended_.prepare_wait();
    guard.unlock();
    ended_.wait(key);
    guard.lock();
  }
  const std::optional<pthread_t> last = std::exchange(last_ended_, std::nullopt);
  guard.unlock();
  if (last) pthread_join(*last, nullptr);
}

bool ThreadPool::start() noexcept {
  const auto main = [](void* thread) -> void* {
    static_cast<Thread*>(thread)->pool->serve(*static_cast<Thread*>(thread));
    return nullptr;
  };
  try {
    if (spare_ == nullptr) spare_ = &threads_.emplace_back();
    spare_->pool = this;
    (void)start_thread(main, spare_);
  } catch (const std::exception&) {
    if (!refused_.exchange(true)) warn("cannot start a thread; work waits for the others");
    return false;
  }
  refused_ = false;
  spare_ = spare_->next;
  ++alive_;
  return true;
}

void ThreadPool::serve(Thread& self) noexcept {
  member = true;
  // A new thread inherits these from whichever thread needed it.
  pthread_setname_np(pthread_self(), name_);
  (void)std::fesetenv(&settings_.float_modes);
  sched_setaffinity(0, sizeof settings_.affinity, &settings_.affinity);

  function_();
  Guard guard(mutex_);
  while (await_call(self)) {
    guard.unlock();
    function_();
    guard.lock();
  }
  self.next = std::exchange(spare_, &self);
  --alive_;
  ended_.notify();
  const std::optional<pthread_t> earlier = std::exchange(last_ended_, pthread_self());
  guard.unlock();
  if (earlier) pthread_join(*earlier, nullptr);
}

/// Returns false if the thread is to end.
bool ThreadPool::await_call(Thread& self) noexcept {
  if (!stopped_ && unanswered_.load() != 0) {
    unanswered_.fetch_sub(1);
    return true;
  }
  self.next = std::exchange(idle_, &self);
  const Clock::time_point deadline = Clock::now() + tuning::idle_time;
  while (!self.called && !stopped_) {
    const Clock::duration left = deadline - Clock::now();
    if (left.count() <= 0 && alive_ > 1) break;
    const EventCount::Key key = self.wake_up.prepare_wait();
    mutex_.unlock();
    if (left.count() > 0) {
      self.wake_up.wait(key, left);
    } else {
      runner_.on_idle();
      self.wake_up.wait(key);
    }
    mutex_.lock();
  }
  if (std::exchange(self.called, false)) return !stopped_;
  Thread** link = &idle_;
  while (*link != &self) link = &(*link)->next;
  *link = self.next;
  return false;
}

}  // namespace plait::detail
