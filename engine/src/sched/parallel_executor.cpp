#include "sched/parallel_executor.h"

#include <algorithm>
#include <bit>

#include "base/poller.h"
#include "base/tuning.h"
#include "sched/worker.h"

namespace plait::detail {
namespace {

/// The most threads that can run compute work at once: each device's plain threads, oneTBB's
/// workers, a caller and a stand-in.
std::size_t most_threads(const Settings& settings, Arena::Limit limit) noexcept {
  const Concurrency each(settings.threads, limit);
  const int workers = std::min(limit.threads - 1, Device::max_cpus * each.workers);
  return static_cast<std::size_t>(Device::max_cpus * each.plain()) + workers + 2;
}

}  // namespace

ParallelExecutor::ParallelExecutor(const Settings& settings, Runner& runner,
                                   AdaptiveLock& producers, Arena::Limit limit)
    : shared_{*this,     settings, runner,
              producers, limit,    WorkerIndices(most_threads(settings, limit))} {
  require_cpu(0);
}

void ParallelExecutor::require_cpu(unsigned cpu) {
  if (devices_[cpu] != nullptr) return;
  devices_[cpu] = std::make_unique<CpuDevice>(shared_, cpu);
  devices_made_.fetch_or(std::uint64_t{1} << cpu);
}

void ParallelExecutor::for_each_device(const auto& visit) const {
  for (std::uint64_t left = devices_made_.load(); left != 0; left &= left - 1)
    visit(device(static_cast<unsigned>(std::countr_zero(left))));
}

[[gnu::noinline]] void ParallelExecutor::link(Job& job) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  Job* const awaited = shared_.runner.link(job);
  if (awaited == nullptr) return unflushed.push_back(job);

  const unsigned length = awaited->chain_length.load(relaxed) + 1U;
  Job* const head = length == 1 ? awaited : awaited->chain_head.load(relaxed);
  job.chain_head.store(head, relaxed);
  job.chain_length.store(static_cast<std::uint8_t>(std::min(length, tuning::long_chain)), relaxed);
  if (length != tuning::long_chain || head == nullptr) return;
  const std::uint64_t seq = head->unclaimed.load(relaxed);
  if (seq != 0 && head->claim(seq)) {
    head->inherited.store(std::max(head->inherited.load(relaxed), 0), relaxed);
    unflushed.push_back(*head);
  }
}

void ParallelExecutor::submit(JobList ready) noexcept {
  while (!ready.empty()) {
    const unsigned cpu = ready.front().cpu;
    JobList together;
    while (!ready.empty() && ready.front().cpu == cpu) together.push_back(*ready.pop_front());
    device(cpu).submit(together);
  }
}

void ParallelExecutor::expedite(Job& job) noexcept {
  if (job.claim(job.seq)) return unflushed.push_back(job);
  device(job.cpu).unbatch(job, unflushed);
}

/// Returns what `work` does, or false if there is another caller.
bool ParallelExecutor::as_caller(const auto& work) noexcept {
  EventCount& stopper = parking_spot(&has_caller_);
  if (has_caller_.load() || has_caller_.exchange(true)) return false;
  const bool has_run = work();
  has_caller_.store(false);
  stopper.notify();
  return has_run;
}

void ParallelExecutor::run_or_submit(Job& job, WaitPredicate& predicate) noexcept {
  CpuDevice& target = device(job.cpu);
  const auto run = [&] { return Worker::help(target, predicate, {}, &job); };
  if (!target.admits_callers() || !as_caller(run)) submit(JobList(job));
}

void ParallelExecutor::help(WaitPredicate& predicate) noexcept {
  for (std::optional<Clock::time_point> idle_since; !predicate.reached(true);) {
    if (help_once(predicate)) {
      idle_since.reset();
      continue;
    }
    if (!shared_.settings.may_spin() && !poll_library()) return;
    const Clock::time_point now = Clock::now();
    if (!idle_since) idle_since = now;
    const Clock::duration idle = now - *idle_since;
    // If every core has a job, its spinning holds up one of them. That pays only for a short wait.
    bool holds_up_work = idle >= tuning::gather_time && running() >= shared_.settings.cores;
    for_each_device(
        [&](const CpuDevice& each) { holds_up_work = holds_up_work || each.stays_full(); });
    if (holds_up_work || idle >= tuning::spin_time) return;
    // Each look takes cache lines from the threads that it waits for.
    spin_until(now +
               std::clamp<Clock::duration>(idle / 2, tuning::small_body, tuning::gather_time / 2));
  }
}

bool ParallelExecutor::help_once(WaitPredicate& predicate) noexcept {
  const auto candidates = predicate.prepare(tuning::most_expedited);
  bool has_run = false;
  for_each_device([&](CpuDevice& each) {
    if (has_run || !Worker::sees_work(each, predicate, candidates)) return;
    has_run = as_caller([&] { return Worker::help(each, predicate, candidates); });
  });
  return has_run;
}

int ParallelExecutor::running() const noexcept {
  int count = has_caller_.load() ? 1 : 0;
  for_each_device([&](const CpuDevice& each) { count += each.running(); });
  return count;
}

bool ParallelExecutor::busy() noexcept {
  bool found = has_caller_.load();
  for_each_device([&](const CpuDevice& each) { found = found || each.outstanding() != 0; });
  return found;
}

void ParallelExecutor::add_stats(EngineStats& stats) noexcept {
  for_each_device([&](const CpuDevice& each) { each.add_stats(stats); });
}

bool ParallelExecutor::retry_threads(bool /*stand_in*/) noexcept {
  bool lacking = false;
  for_each_device([&](CpuDevice& each) {
    if (each.retry_threads()) lacking = true;
  });
  return lacking;
}

void ParallelExecutor::stop() noexcept {
  // If a piece of a loop calls `exit`, the loop's other threads can never leave. Such an exit stops
  // short of oneTBB's destructors.
  bool exiting = false;
  for_each_device([&](const CpuDevice& each) { exiting = exiting || each.has_exiting_thread(); });
  if (exiting) return;
  // This thread takes the caller's place for good, so that no other can enter.
  parking_spot(&has_caller_).wait_until([this] { return !has_caller_.exchange(true); });
  for_each_device([](CpuDevice& each) { each.stop(); });
}

}  // namespace plait::detail
