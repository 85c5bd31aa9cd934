#include "plain_threads.h"

#include <pthread.h>

#include "core.h"
#include "text.h"

namespace plait::detail {

void PlainThreads::staff(std::size_t calls) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    try {
      for (calls_ += calls; idle_ < calls_; ++idle_) threads_.emplace_back([this] { serve(); });
      short_staffed_ = false;
    } catch (const std::exception&) {
      if (!short_staffed_.exchange(true)) {
        warn("cannot start a thread; work waits for the others");
        for (Signal& signal : core_.signals) signal.notify();
      }
    }
  }
  wake_.notify_one();
}

void PlainThreads::stop() noexcept {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void PlainThreads::serve() noexcept {
  const Settings& settings = core_.settings;
  // A new thread inherits these from whichever thread needed it.
  pthread_setname_np(pthread_self(), name_);
  (void)std::fesetenv(&settings.float_modes);
  if (settings.bound != 0) sched_setaffinity(0, sizeof settings.affinity, &settings.affinity);

  for (std::unique_lock lock(mutex_);; ++idle_) {
    wake_.wait(lock, [&] { return stopped_ || calls_ != 0; });
    if (stopped_) return;
    --calls_;
    --idle_;
    lock.unlock();
    job_();
    lock.lock();
  }
}

}  // namespace plait::detail
