// How a thread chooses its next job.

#include "sched/worker.h"

#include <algorithm>
#include <utility>

namespace plait::detail {

void Worker::run_ticket(Job* job, std::uint64_t seq) noexcept {
  std::unique_lock only_body(device_.only_body_, std::defer_lock);
  if (!device_.place_.parallel) only_body.lock();
  if (Job* const first = redeem(job, seq)) run_jobs(first);
  if (device_.urgent_.top() == Top::negative) device_.advertise_urgent();
}

/// Returns the job to begin with, or null.
Job* Worker::redeem(Job* job, std::uint64_t seq) noexcept {
  if (job == nullptr) {
    device_.urgent_has_ticket_.store(false);
    Job* const first = take_urgent(device_.least_startable());
    device_.advertise_urgent();
    return first;
  }
  if (!job->claim(seq)) return nullptr;

  const bool owes_a_turn = slot_.since_ticket.load(relaxed) >= tuning::fairness_count;
  if (Job* const urgent = take_urgent(owes_a_turn ? Top::positive : Top::zero)) {
    device_.issue(JobList(*job), job == &device_.watcher_ ? nullptr : &slot_);
    return urgent;
  }
  slot_.since_ticket.store(0, relaxed);
  return job;
}

/// A caller that has no job of its own to hurry would only take a core from a busy thread.
bool Worker::may_claim(const CpuDevice& device, const WaitPredicate& predicate) noexcept {
  return predicate.selective() || device.running() < device.shared_.settings.cores;
}

bool Worker::sees_work(const CpuDevice& device, const WaitPredicate& predicate,
                       Candidates candidates) noexcept {
  if (!device.admits_callers()) return false;
  const auto is_ready = [&](const WaitPredicate::Candidate& candidate) {
    return candidate.cpu == device.cpu_ && candidate.job->unclaimed.load(relaxed) == candidate.seq;
  };
  const bool has_ready =
      std::ranges::any_of(candidates, is_ready) || device.urgent_.top() >= device.least_startable();
  return (has_ready && may_claim(device, predicate)) || may_drain(device, predicate);
}

bool Worker::help(CpuDevice& device, WaitPredicate& predicate, Candidates candidates,
                  Job* first) noexcept {
  std::unique_lock only_body(device.only_body_, std::defer_lock);
  if (!device.place_.parallel && !only_body.try_lock()) return false;
  bool has_run = false;
  device.arena_->execute([&] {
    CpuDevice::Slot& slot = device.slots_[Arena::slot()];
    // The caller counts as a ticket, so that the plain threads are there for its bodies' loops.
    slot.issued.fetch_add(1);
    device.has_work_.notify();
    Worker caller(device, slot, &predicate);
    caller.candidates_ = candidates;
    caller.run_jobs(first);
    has_run = caller.has_run_;
    device.count_ended(slot);
  });
  return has_run;
}

/// Runs `job`, if not null, and then whatever this thread should.
void Worker::run_jobs(Job* job) noexcept {
  Arena::isolate([&] { run_jobs_in_isolation(job); });
}

PLAIT_FLATTEN void Worker::run_jobs_in_isolation(Job* job) noexcept {
  const IsolatedRegion::Member member(region_, predicate_ != nullptr);
  while (true) {
    if (job == nullptr) job = find_job();
    if (job == nullptr) break;
    job = job == &device_.watcher_ ? watch() : run(*job);
    if (predicate_ != nullptr && predicate_->reached(false)) break;
  }
  stop_draining();
  if (job != nullptr) hand_back(JobList(*job));
}

/// Returns the successor to run next, while what this job wrote is still in cache.
Job* Worker::run(Job& job) noexcept {
  if (device_.urgent_.top() == Top::negative) [[unlikely]]
    device_.advertise_urgent();
  has_run_ = true;
  add_unshared(slot_.run);
  if (draining_) add_unshared(slot_.drained);
  if (slot_.since_ticket.load(relaxed) < tuning::fairness_count) add_unshared(slot_.since_ticket);
  const std::uint8_t body_class = batched_class_ ? *batched_class_ : job.body_class;
  batched_class_.reset();
  const Grain grain = device_.grains_.of(body_class);
  const int until_timed = add_unshared(slot_.until_timed, -1);
  context_.timed = until_timed < 0 || grain == Grain::large;
  if (grain < Grain::small) device_.shared_.runner.set_home(job, home());

  if (grain == Grain::large) slot_.in_long_body.store(true, relaxed);
  const JobList ready = device_.shared_.runner.run(job, context_);
  region_.join_children();

  if (context_.timed) [[unlikely]]
    note_time(body_class);
  return ready.empty() ? nullptr : choose_successor(ready);
}

[[gnu::noinline]] void Worker::note_time(std::uint8_t body_class) noexcept {
  const bool typical =
      !context_.body_time || device_.grains_.add_sample(body_class, *context_.body_time);
  const int period = typical ? tuning::timing_period : tuning::surprised_timing_period;
  slot_.until_timed.store(period - 1, relaxed);
  context_.body_time.reset();
  slot_.in_long_body.store(false, relaxed);
  if (predicate_ != nullptr) return;
  const Clock::time_point now = Clock::now();
  if (slot_.slice_start.load(relaxed) == Clock::time_point()) slot_.slice_start.store(now, relaxed);
  slice_over_ = now - slot_.slice_start.load(relaxed) > tuning::time_slice;
  if (slice_over_) slot_.slice_over.store(true, relaxed);
}

Job* Worker::choose_successor(JobList ready) noexcept {
  const bool alone = ready.single();
  const bool has_choice = !alone || slot_.unstarted.load(relaxed) != 0;
  Job* next = nullptr;
  JobList others;
  JobList foreign;
  while (Job* const job = ready.pop_front()) {
    if (job->cpu != device_.cpu_) {
      device_.shared_.executor.submit(JobList(*job));
    } else if (has_choice && is_foreign(*job)) {
      foreign.push_back(*job);
    } else if (next == nullptr && (alone ? job->urgency() >= 0 : job->ordinary()) && wants(*job)) {
      next = job;
    } else {
      others.push_back(*job);
    }
  }

  if (!foreign.empty()) {
    // Another thread has their data in cache. It gets them, unless this one has nothing else.
    if (next == nullptr && slot_.unstarted.load(relaxed) == 0) next = foreign.pop_front();
    device_.issue(foreign, nullptr);
  }
  if (slice_over_ && next != nullptr) {
    // The thread goes back to oneTBB with no task of its own, and so finds an older one, or leaves
    // for the host's arena. The chain waits in the queue, from which it soon goes on.
    slot_.slice_start.store({}, relaxed);
    device_.issue(others, nullptr);
    JobHeap chain;
    chain.push(*next);
    device_.add_urgent(chain);
    return nullptr;
  }
  if (!others.empty()) hand_back(others);
  if (next == nullptr) return nullptr;
  if (device_.urgent_.top() == Top::positive) {
    hand_back(JobList(*next));
    return nullptr;
  }
  add_unshared(slot_.bypassed);
  return next;
}

bool Worker::is_foreign(const Job& job) const noexcept {
  return predicate_ == nullptr && job.ordinary() &&
         device_.grains_.of(job.body_class) < Grain::small &&
         device_.shared_.runner.is_foreign(job, home()) &&
         device_.slots_.back().unstarted.load(relaxed) <= 2 * device_.concurrency_.threads;
}

// A spawn may fail to wake a thread, which is safe only if the spawner stays to run the task.
void Worker::hand_back(JobList ready) noexcept {
  device_.issue(ready, predicate_ == nullptr ? &slot_ : nullptr);
}

bool Worker::wants(const Job& job) const noexcept {
  return predicate_ == nullptr || (&job != &device_.watcher_ && predicate_->wants(job));
}

Job* Worker::take_urgent(Top least) noexcept {
  return device_.urgent_.take(least, [this](const Job& job) { return wants(job); });
}

/// Returns null if the thread is to leave.
Job* Worker::find_job() noexcept {
  if (slice_over_) return nullptr;
  if (draining_ && device_.urgent_.top() != Top::positive) {
    if (Job* const job = take_from_ring()) return job;
  }
  stop_draining();
  return predicate_ == nullptr ? take_urgent(device_.least_startable()) : find_job_as_caller();
}

[[gnu::noinline]] Job* Worker::find_job_as_caller() noexcept {
  if (may_claim(device_, *predicate_)) {
    if (Job* const job = take_urgent(device_.least_startable())) return job;
    while (!candidates_.empty()) {
      const auto [job, seq, cpu] = candidates_.front();
      candidates_ = candidates_.subspan(1);
      if (cpu == device_.cpu_ && job->claim(seq)) return job;
    }
  }
  if (!may_drain(device_, *predicate_)) return nullptr;
  start_draining();
  return take_from_ring();
}

}  // namespace plait::detail
