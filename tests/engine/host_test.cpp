// Living in a host's process: beside its oneTBB, its signals and its threads.

#include "engine/host.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

// Stock oneTBB hands data between threads in ways that ThreadSanitizer cannot see.
#ifndef PLAIT_SANITIZED_THREAD
PLAIT_SWEEP(BesideOneTbb);

TEST_P(BesideOneTbb, AHostsCancellationDoesNotReachALoopInABody) {
  std::atomic<int> iterations = 0;
  tbb_for(1, [&](int) {
    cancel_current_tbb_loop();
    for (int i = 0; i < 400; ++i)
      engine.push({}, [&] { tbb_for(100, [&](int) { ++iterations; }); });
    engine.wait_all();
  });
  EXPECT_EQ(iterations, 40'000);
}

TEST_P(BesideOneTbb, IterationsOfAHostsLoopMayWaitForBodiesWithLoops) {
  std::atomic<int> iterations = 0;
  tbb_for(480, [&](int) {
    const Var var = engine.var();
    engine.push({writes(var)},
                [&] { tbb_for(50, [&](int) { std::this_thread::yield(), ++iterations; }); });
    engine.wait(var);
  });
  EXPECT_EQ(iterations, 480 * 50);
}

TEST(ALoopInABody, GetsAnIdleCore) {
  Engine engine({.schedule = Schedule::parallel});
  const int cores = std::min(engine.threads(), 2);
  for (const bool helps : {true, false}) {
    const Var var = engine.var();
    std::latch together(cores);
    engine.push({writes(var)}, [&] { tbb_for(cores, [&](int) { together.arrive_and_wait(); }); });
    if (helps) engine.wait(var);
    EXPECT_TRUE(engine.wait_for(var, 1min));
  }
}
#endif

bool blocks(int signal) {
  sigset_t set;
  pthread_sigmask(SIG_SETMASK, nullptr, &set);
  return sigismember(&set, signal) == 1;
}

int core_count() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  return CPU_COUNT(&set);
}

TEST(OwnThreads, HaveTheEnginesCoresAndLeaveSignalsToTheHost) {
  Engine engine({.threads = 3, .schedule = Schedule::parallel});
  const int cores = core_count();
  std::latch done(3);
  const auto look = [&] {
    EXPECT_EQ(core_count(), cores);
    EXPECT_TRUE(blocks(SIGTERM));
    EXPECT_FALSE(blocks(SIGSEGV));
    done.arrive_and_wait();
  };
  on_threads(1, [&](int) {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    for (int i = 0; i < 3; ++i) engine.push({}, look);
  });
  done.wait();
  engine.wait_all();
}

TEST(OwnThreads, GiveABodyOnAnotherLaneItsPushersSignals) {
  Engine engine;
  std::vector<bool> blocked;
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  for (const int how : {SIG_BLOCK, SIG_UNBLOCK}) {
    pthread_sigmask(how, &term, nullptr);
    for (const Lane lane : {Lane::copy, Lane::blocking}) {
      engine.push({}, [&] { blocked.push_back(blocks(SIGTERM)); }, {.lane = lane});
      engine.wait_all();
    }
  }
  EXPECT_THAT(blocked, ElementsAre(true, true, false, false));
}

TEST(OwnThreads, HaveAsMuchStackAsTheMainThread) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_STACK, &limit), 0);
  const std::size_t wanted = std::min<std::size_t>(limit.rlim_cur, 8 << 20) / 4 * 3;
  for (const bool host_came_first : {true, false}) {
    if (host_came_first) enqueue_for_each_worker([] {});
    Engine engine({.threads = 3, .schedule = Schedule::parallel});
    std::latch together(4);
    const auto use_stack = [&] {
      auto* const bytes = static_cast<volatile char*>(__builtin_alloca(wanted));
      for (std::size_t at = wanted; at >= 4096; at -= 4096) bytes[at - 1] = 1;
      together.arrive_and_wait();
    };
    for (const Lane lane : {Lane::compute, Lane::compute, Lane::compute, Lane::blocking})
      engine.push({}, use_stack, {.lane = lane});
    together.wait();
    engine.wait_all();
  }
}

TEST(OwnThreads, EndWhenIdle) {
  const auto count = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  Engine engine({.schedule = Schedule::parallel});
  const auto before = count();
  std::latch together(101);
  for (int i = 0; i < 100; ++i)
    engine.push({}, [&] { together.arrive_and_wait(); }, {.lane = Lane::blocking});
  together.arrive_and_wait();
  // Also while a trickle of work goes on.
  const Var var = engine.var();
  while (count() > before + 8) {
    engine.push({writes(var)}, [] {}, {.lane = Lane::blocking});
    ASSERT_TRUE(engine.wait_for(var, 1min));
  }
  engine.wait_all();
}

}  // namespace
}  // namespace plait::testing
