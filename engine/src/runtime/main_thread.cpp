#include "runtime/main_thread.h"

#include <exception>
#include <utility>

#include "base/text.h"
#include "runtime/call_frame.h"
#include "runtime/dispatcher.h"

namespace plait::detail {

/// Holds off `stop`, so that no callback runs after the engine's end.
class MainThread::Visit {
 public:
  explicit Visit(MainThread& lane) noexcept : visitors_(lane.visitors_) { visitors_.fetch_add(1); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    EventCount& stopper = parking_spot(&visitors_);
    visitors_.fetch_sub(1);
    stopper.notify();
  }

 private:
  Atomic<int>& visitors_;
};

bool MainThread::may_serve() const noexcept { return CallFrame::may_wait() && is_here(); }

bool MainThread::serve_or_sleep(EventCount& event, EventCount::Key key,
                                Clock::duration at_most) noexcept {
  if (!may_serve()) {
    event.wait(key, at_most);
    return false;
  }
  // Either this sees the work, or `announce` sees the event and ends the wait for this key.
  sleeps_on_ = &event;
  if (!has_work_.load()) event.wait(key, at_most);
  sleeps_on_ = nullptr;
  return serve() != 0;
}

void MainThread::close() noexcept {
  owner_ = 0;
  if (has_work_.load()) run_ready();
}

bool MainThread::append(Job& job) noexcept {
  if (dispatcher_.link(job) != nullptr) return false;
  const Guard guard(lock_);
  add(JobList(job));
  return true;
}

void MainThread::flush(bool may_run) noexcept {
  if (may_run && settings_.schedule == Schedule::serial) serve();
  if (has_work_.load()) submit({});
}

void MainThread::submit(JobList ready) noexcept {
  const Visit visit(*this);
  {
    const Guard guard(lock_);
    add(ready);
  }
  if (closed()) {
    run_ready();
  } else {
    announce();
  }
}

void MainThread::add(JobList ready) noexcept {
  while (Job* const job = ready.pop_front()) {
    if (settings_.schedule == Schedule::serial) job->priority = 0;
    ready_.push(*job);
  }
  has_work_ = ready_.top() != nullptr;
}

std::size_t MainThread::run_ready() noexcept {
  const Visit visit(*this);
  const ScopedGilRelease gil;
  // What is pushed from here on is left for the next call, or a body that pushes itself again
  // would keep the thread for good.
  const std::uint64_t limit = tracker_.next_seq();
  RunContext context{this};
  JobList later;
  std::size_t count = 0;
  Guard guard(lock_);
  announced_ = true;
  while (Job* const job = ready_.pop()) {
    if (job->seq >= limit && !closed()) {
      later.push_back(*job);
      continue;
    }
    guard.unlock();
    run_.fetch_add(1);
    ++count;
    JobList ready;
    const auto run = [&] { ready = dispatcher_.run(*job, context); };
    if (closed()) {
      run();
    } else {
      const BlockingRegion outside_other_jobs;
      dispatcher_.compute().run_beside(run);
    }
    guard.lock();
    add(ready);
  }
  add(later);
  announced_ = false;
  guard.unlock();
  flush(false);
  return count;
}

void MainThread::announce() noexcept {
  if (EventCount* const event = sleeps_on_.load()) event->notify();
  if (!settings_.on_main_thread_ready) return;
  {
    const Guard guard(lock_);
    if (ready_.top() == nullptr || announced_) return;
    announced_ = true;
  }
  const CallFrame callback(&dispatcher_.runtime(), nullptr);
  try {
    settings_.on_main_thread_ready();
  } catch (...) {
    warn("on_main_thread_ready threw: " + message_of(std::current_exception()));
  }
}

void MainThread::stop() noexcept {
  parking_spot(&visitors_).wait_until([this] { return !busy(); });
}

void MainThread::reset_after_fork() noexcept {
  ready_ = {};
  lock_.reset();
}

}  // namespace plait::detail
