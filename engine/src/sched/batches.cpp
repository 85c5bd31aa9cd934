// How threads share the ring of short jobs.
//
// A *drainer* takes jobs from it in order. The *watcher* joins the drainers if they are too slow or
// stuck, and first makes another ticket the watcher. So tiny jobs end up with one thread, small
// ones with as many as keep up, and a long body holds up no other.

#include <thread>
#include <utility>

#include "sched/worker.h"

namespace plait::detail {

bool Worker::may_drain(const CpuDevice& device, const WaitPredicate& predicate) noexcept {
  const auto& ring = device.ring_;
  if (ring.empty() || device.urgent_.top() == Top::positive) return false;
  const int drainers = device.drainers_.load();
  if (predicate.selective() || drainers == 0 || ring.tail() - ring.head() <= tuning::short_batch)
    return true;
  return device.batch_grain_.load() == Grain::small && drainers < device.shared_.settings.cores;
}

/// Returns the first job of a batch, or null. Either way this thread is no longer the watcher.
[[gnu::noinline]] Job* Worker::watch() noexcept {
  stop_draining();
  Job* first = nullptr;
  while (first == nullptr && await_backlog()) {
    start_draining();
    batch_size_ = 0;
    first = take_from_ring();
    if (first == nullptr) stop_draining();
  }
  if (!device_.try_resign()) {
    // Older jobs in the queue go before the ring's newest.
    const std::uint64_t seq = first != nullptr ? first->seq : device_.watcher_.seq;
    const std::uint64_t head = device_.ring_.head();
    device_.issue(JobList(device_.appoint_watcher(seq + device_.ring_.tail() - head)), nullptr);
  }
  return first;
}

/// Returns whether the ring needs this thread: false once the pushes stop, or other work waits.
bool Worker::await_backlog() noexcept {
  const auto& ring = device_.ring_;
  if (!device_.place_.parallel) return !ring.empty();
  if (device_.drainers_.load() == 0 && !ring.empty()) return true;

  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now - start < tuning::time_slice;) {
    const std::uint64_t run_before = device_.drained();
    const std::uint64_t tail = ring.tail();
    // Longer than a drainer's own pause, or that would look like a long body.
    const bool has_drainer = device_.drainers_.load() != 0;
    const auto pause = has_drainer ? 2 * tuning::gather_time : tuning::gather_time / 4;
    const Clock::time_point before = now;
    for (; now < before + pause; now = Clock::now())
      std::this_thread::yield();  // The pusher or the drainer may need this core.

    const bool pushing = ring.tail() != tail;
    if (ring.head() < tail) {
      const std::uint64_t run = device_.drained() - run_before;
      const int drainers = device_.drainers_.load();
      const bool has_core = drainers + (pushing ? 1 : 0) < device_.shared_.settings.cores;
      const Clock::duration each = (now - before) / static_cast<std::int64_t>(run + 1);
      if (drainers == 0 || each > (has_core ? tuning::small_body / 3 : 2 * tuning::small_body))
        return true;
    } else if (!pushing) {
      return false;
    }
    if (device_.urgent_.top() >= Top::zero || device_.has_queued()) return false;
  }
  return false;
}

/// Returns null if the ring is empty, or this thread is of no use there.
Job* Worker::take_from_ring() noexcept {
  for (std::size_t looks = 1; predicate_ == nullptr || looks != tuning::most_expedited; ++looks) {
    auto entry = device_.take_unlinked(false);
    if (entry.job == nullptr) {
      if (predicate_ == nullptr) gather();
      entry = device_.take_unlinked(true);
      if (entry.job == nullptr) break;
    }
    Job* const job = entry.job;
    ++batch_size_;
    if (device_.shared_.runner.link(*job) != nullptr) continue;
    const Grain grain = device_.grains_.of(entry.body_class);
    if (grain < Grain::small || !wants(*job)) {
      device_.issue(JobList(*job), nullptr);
      continue;
    }
    // Tiny jobs are best left to one thread. The newest stays, since the others may be stuck.
    if (grain == Grain::tiny && device_.newest_drainer_.load(relaxed) != this &&
        device_.drainers_.load() > 1) {
      stop_draining();
    }
    add_unshared(slot_.batched);
    batched_class_ = entry.body_class;
    return job;
  }
  return nullptr;
}

/// Leaves a busy pusher its cache lines for a while.
[[gnu::noinline]] void Worker::gather() noexcept {
  const bool busy = std::exchange(batch_size_, 0) > 1 && device_.shared_.settings.may_spin();
  looked_at_ = busy ? spin_until(looked_at_ + tuning::gather_time) : Clock::now();
}

void Worker::start_draining() noexcept {
  PLAIT_ASSERT(!draining_);
  draining_ = true;
  device_.drainers_.fetch_add(1);
  device_.newest_drainer_.store(this, relaxed);
}

void Worker::stop_draining() noexcept {
  if (std::exchange(draining_, false)) device_.drainers_.fetch_sub(1);
}

}  // namespace plait::detail
