// Exit and fork, with children, reductions, coroutines, scopes and the main thread's work pending.

#include <plait/engine.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

#include "engine/process_cases.h"
#include "support/gates.h"

namespace {

using namespace plait;
using namespace plait::testing;

/// Adds 3 to `total`, through a child, an await and a reduction.
void add_three(Engine& engine, const Value<int>& total) {
  const auto body = [&engine](Context& context, int& part) -> Task<> {
    const Value<int> one = engine.submit([] { return 1; });
    const int awaited = co_await one;
    TaskGroup(context).run([&] { part = awaited + 1; });
  };
  engine.submit(body, reduces(total, std::plus{}));
  engine.submit([](int& part) { part = 1; }, reduces(total, std::plus{}));
}

void exit_finishes_them() {
  static struct Checked {
    ~Checked() { require(seen == 300); }
    Value<int> total = default_engine().value(0);
    std::atomic<int> seen = 0;
  } checked;
  for (int i = 0; i < 100; ++i) add_three(default_engine(), checked.total);
  default_engine().submit([](const int& total) { checked.seen = total; }, reads(checked.total));
}

void a_child_may_exit() {
  const auto body = [](Context& context) {
    TaskGroup group(context);
    group.run([] { std::exit(0); });  // NOLINT(concurrency-mt-unsafe): that is the test.
    for (int i = 0; i < 100; ++i) group.run([] {});
  };
  default_engine().submit(body).get();
  require(false);
}

void fork_fails_only_the_suspended() {
  Engine engine;
  const Value<int> total = engine.value(0);
  const Value<int> held = engine.value(5);
  Gate gate(engine, {writes(held)});
  const Value<int> suspended = engine.submit([&]() -> Task<int> { co_return co_await held; });
  for (int i = 0; i < 20; ++i) add_three(engine, total);
  const pid_t child = fork();
  add_three(engine, total);
  require(total.get() == 63);
  gate.open();
  if (child == 0) {
    require(thrown_by<OpError>([&] { suspended.get(); }).find("forked") != std::string::npos);
    _exit(0);
  }
  require(suspended.get() == 5 && succeeded(child));
}

void start_a_process() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  require(succeeded(child));
}

void a_fork_leaves_its_body_unaffected() {
  for (const Lane lane : {Lane::compute, Lane::blocking}) {
    Engine engine;
    const Value<int> total = engine.value(0);
    const auto add_one = [](int& part) {
      start_a_process();
      part += 1;
    };
    for (int i = 0; i < 3; ++i) engine.submit({.lane = lane}, add_one, reduces(total, std::plus{}));
    require(total.get() == 3);

    const auto returns = []() -> Task<int> {
      start_a_process();
      co_return 7;
    };
    require(engine.submit({.lane = lane}, returns).get() == 7);

    const auto suspends = [&]() -> Task<int> {
      start_a_process();
      const Value<int> later = engine.submit([] { return 8; });
      const int awaited = co_await later;
      start_a_process();
      co_return awaited;
    };
    require(engine.submit({.lane = lane}, suspends).get() == 8);
  }
}

void exit_runs_the_main_threads_work() {
  static struct Checked {
    ~Checked() { require(ran == 20); }
    int ran = 0;
  } checked;
  const Var turn = default_engine().var();
  for (int i = 0; i < 20; ++i) {
    default_engine().push({writes(turn)}, [] { ++checked.ran; },
                          {.lane = i % 2 == 0 ? Lane::compute : Lane::main_thread});
  }
}

void another_threads_exit_does_not_wait_for_the_main_one() {
  default_engine().push({}, [] { require(false); }, {.lane = Lane::main_thread});
  std::jthread([] { std::exit(0); }).join();  // NOLINT(concurrency-mt-unsafe): that is the test.
}

void a_fork_fails_a_scope_and_keeps_a_main_thread() {
  Engine engine;
  const Var held = engine.var();
  Gate gate(engine, {writes(held)});
  Scope scope(engine, {.limit = 1});
  scope.push({reads(held)}, [] {});
  const pid_t child = fork();
  gate.open();
  require(engine.submit({.lane = Lane::main_thread}, gettid).get() == getpid());
  const std::string thrown = thrown_by<OpError>([&] { scope.push({}, [] {}); });
  if (child == 0) _exit(thrown.find("forked") == std::string::npos ? 1 : 0);
  require(thrown == "nothing was thrown" && succeeded(child));
}

}  // namespace

Cases plait::testing::value_cases() {
  return {{"ExitFinishesCoroutinesAndReductions", exit_finishes_them},
          {"AForkLeavesAReductionOrATaskUnaffected", a_fork_leaves_its_body_unaffected},
          {"ExitRunsTheMainThreadsWork", exit_runs_the_main_threads_work},
          {"AnotherThreadsExitFailsIt", another_threads_exit_does_not_wait_for_the_main_one},
          {"AForkFailsAScopeAndKeepsAMainThread", a_fork_fails_a_scope_and_keeps_a_main_thread},
          {"ExitMayComeFromAChild", a_child_may_exit},
          {"ForkFailsOnlyWhatStaysSuspended", fork_fails_only_the_suspended}};
}
