// The executors alone. No test here makes a variable.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <latch>
#include <mutex>
#include <thread>
#include <vector>

#include "sched/parallel_executor.h"
#include "sched/queue_executor.h"
#include "sched/serial_executor.h"

namespace plait::detail {
namespace {

using ::testing::ElementsAre;

/// Runs jobs that each wait for one other at most, and logs their numbers.
class Jobs final : public Runner {
 public:
  struct Step : Job {
    std::function<void()> body;
    Step* awaited = nullptr;
    std::vector<Step*> waiters;
    bool ended = false;
  };

  Step& push(
      Executor& executor, std::function<void()> body = [] {}, Step* after = nullptr,
      int priority = 0) {
    Step& job = jobs_.emplace_back();
    job.body = std::move(body);
    job.awaited = after;
    job.priority = priority;
    job.seq = jobs_.size();
    job.body_class = 1;  // It is never timed, and so never batched.
    Guard guard(producers);
    const bool flush = executor.append(job);
    guard.unlock();
    if (flush) executor.flush(true);
    return job;
  }

  /// The numbers of all the jobs in the order of their ends, once they have ended.
  std::vector<std::uint64_t> finish() {
    for (;; std::this_thread::yield()) {
      const std::lock_guard lock(mutex_);
      if (log_.size() == jobs_.size()) return log_;
    }
  }

  Job* link(Job& base) noexcept override {
    auto& job = static_cast<Step&>(base);
    const std::lock_guard lock(mutex_);
    if (job.awaited == nullptr || job.awaited->ended) return nullptr;
    job.awaited->waiters.push_back(&job);
    return job.awaited;
  }

  JobList run(Job& base, RunContext& /*context*/) noexcept override {
    auto& job = static_cast<Step&>(base);
    job.body();
    const std::lock_guard lock(mutex_);
    job.ended = true;
    log_.push_back(job.seq);
    JobList ready;
    for (Job* waiter : job.waiters) ready.push_back(*waiter);
    return ready;
  }

  AdaptiveLock producers;

 private:
  std::deque<Step> jobs_;
  std::mutex mutex_;
  std::vector<std::uint64_t> log_;
};

/// A parallel executor whose threads are all held up, until one is let go.
class OneFreeThread : public ::testing::TestWithParam<int> {
 protected:
  OneFreeThread() {
    for (int i = 0; i < threads; ++i)
      jobs.push(executor, [&, i] {
        held.count_down();
        (i == 0 ? first : others).wait();
      });
    held.wait();
  }
  ~OneFreeThread() override { executor.stop(); }

  /// The order in which that thread runs the next `count` jobs, which are numbered from 1.
  std::vector<std::uint64_t> order(int count) {
    const auto release_others = [&] { others.count_down(); };
    jobs.push(executor, release_others, nullptr, INT_MIN);
    first.count_down();
    std::vector<std::uint64_t> log = jobs.finish();
    log.erase(log.begin());
    log.resize(count);
    for (std::uint64_t& seq : log) seq -= threads;
    return log;
  }

  const int threads = GetParam();
  std::latch held{threads}, first{1}, others{1};
  const Settings settings{{.threads = threads, .schedule = Schedule::parallel}};
  Jobs jobs;
  ParallelExecutor executor{settings, jobs, jobs.producers};
};

INSTANTIATE_TEST_SUITE_P(, OneFreeThread, ::testing::Values(1, 3));

TEST_P(OneFreeThread, RunsASuccessorNext) {
  Jobs::Step& a = jobs.push(executor);
  Jobs::Step& b = jobs.push(executor);
  jobs.push(executor, [] {}, &a);
  jobs.push(executor, [] {}, &b);
  EXPECT_EQ(order(4).size(), 4);
  EngineStats stats;
  executor.add_stats(stats);
  EXPECT_EQ(stats.run, 5 + threads);
  EXPECT_EQ(stats.bypassed, 2);
}

TEST_P(OneFreeThread, StartsALongChainFirstIfOthersCouldRunTheRest) {
  for (int i = 0; i < 20; ++i) jobs.push(executor);
  Jobs::Step* last = nullptr;
  for (int i = 0; i < 100; ++i) last = &jobs.push(executor, [] {}, last);
  const bool has_workers = threads > 1 && Arena::limit().threads > 1;
  EXPECT_EQ(order(120).front(), has_workers ? 21 : 1);
}

TEST_P(OneFreeThread, TakesPrioritiesInOrderAndEqualsInPushOrder) {
  for (const int priority : {-1, 0, 2, 1, 2, -1}) jobs.push(executor, [] {}, nullptr, priority);
  EXPECT_THAT(order(6), ElementsAre(3, 5, 4, 2, 1, 6));
}

TEST(ParallelExecutor, GivesACallerOnlyWhatItWants) {
  struct OneJob final : WaitPredicate {
    OneJob(Job& job, const std::atomic<bool>& flag) : wanted{&job, job.seq, 0}, ran(flag) {}
    std::span<const Candidate> prepare(std::size_t /*most*/) noexcept override {
      return {&wanted, 1};
    }
    bool wants(const Job& job) noexcept override { return &job == wanted.job; }
    bool selective() const noexcept override { return true; }
    bool reached(bool /*idle*/) noexcept override { return ran; }
    Candidate wanted;
    const std::atomic<bool>& ran;
  };
  if (Arena::limit().threads == 1) GTEST_SKIP() << "without workers, jobs have no tickets";
  const Settings settings({.threads = 2, .schedule = Schedule::parallel});
  Jobs jobs;
  ParallelExecutor executor(settings, jobs, jobs.producers);
  std::latch held(2);
  std::latch leave(1);
  for (int i = 0; i < 2; ++i) jobs.push(executor, [&] { held.count_down(), leave.wait(); });
  held.wait();
  std::atomic<bool> ran = false;
  jobs.push(executor);
  OneJob predicate(jobs.push(executor, [&] { ran = true; }), ran);
  executor.help(predicate);
  leave.count_down();
  EXPECT_EQ(jobs.finish().front(), 4);
  executor.stop();
}

TEST(SerialExecutor, RunsATaskInItsPushWhateverItsPriority) {
  const Settings settings({.schedule = Schedule::serial});
  Jobs jobs;
  SerialExecutor executor(settings, jobs, true);
  std::thread::id runner;
  jobs.push(executor, [&] { runner = std::this_thread::get_id(); }, nullptr, -5);
  EXPECT_EQ(runner, std::this_thread::get_id());
  executor.stop();
}

TEST(QueueExecutor, RunsAsManyAtOnceAsItsLimitAndTheBlocked) {
  const Settings settings({});
  Jobs jobs;
  QueueExecutor executor(settings, jobs, "test", 2);
  std::latch together(3);
  std::atomic<int> inside = 0;
  std::atomic<int> most = 0;
  jobs.push(executor, [&] {
    const Executor::BlockingRegion blocking;
    together.arrive_and_wait();
  });
  for (int i = 0; i < 50; ++i) {
    jobs.push(executor, [&, i] {
      if (const int now = ++inside; now > most) most = now;
      i < 2 ? together.arrive_and_wait() : std::this_thread::yield();
      --inside;
    });
  }
  EXPECT_EQ(jobs.finish().size(), 51);
  EXPECT_LE(most, 2);
  executor.stop();
}

/// The grain of a class after many rounds of bodies that take these nanoseconds.
Grain grain_after(GrainTable& table, std::initializer_list<int> round, int rounds = 200) {
  for (int i = 0; i != rounds; ++i) {
    for (const int time : round) table.add_sample(1, std::chrono::nanoseconds(time));
  }
  return table.of(1);
}

TEST(Grain, FollowsAChangeOfPhase) {
  GrainTable table;
  EXPECT_EQ(table.of(1), Grain::large);
  EXPECT_EQ(grain_after(table, {20}), Grain::tiny);
  EXPECT_EQ(grain_after(table, {10'000}, 2), Grain::medium);
  EXPECT_EQ(grain_after(table, {1'000'000}, 10), Grain::large);
  EXPECT_EQ(grain_after(table, {300}), Grain::small);
}

// Once a class is not large, few of its bodies are timed. A rare one would take long to settle.
TEST(Grain, IsKnownAfterAFewBodies) {
  GrainTable table;
  EXPECT_EQ(grain_after(table, {5000, 900, 20}, 1), Grain::tiny);
}

TEST(Grain, IsThatOfTheLongBodiesIfTheyTakeMostOfTheTime) {
  GrainTable table;
  EXPECT_EQ(grain_after(table, {20}), Grain::tiny);
  EXPECT_EQ(grain_after(table, {10'000, 20, 20, 20}), Grain::medium);
}

TEST(Grain, StaysShortIfOneBodyLosesItsCore) {
  GrainTable table;
  EXPECT_EQ(grain_after(table, {20}), Grain::tiny);
  EXPECT_EQ(grain_after(table, {4'000'000}, 1), Grain::small);
}

}  // namespace
}  // namespace plait::detail
