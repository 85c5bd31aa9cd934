// Exit and fork, with children, reductions and coroutines pending. The argument names a case.

#include <plait/engine.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "support/gates.h"

namespace {

using namespace plait;
using namespace plait::testing;

void require(bool holds, std::source_location site = std::source_location::current()) {
  if (holds) return;
  (void)std::fprintf(stderr, "failed at line %u\n", site.line());
  _exit(1);
}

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
  int status = 0;
  require(suspended.get() == 5 && waitpid(child, &status, 0) == child && status == 0);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2);
  const std::string_view name = argv[1];
  if (name == "exit")
    exit_finishes_them();
  else if (name == "child")
    a_child_may_exit();
  else
    fork_fails_only_the_suspended();
}
