// Cases that need a process of their own: exit, fork, one CPU, the watchdog and counted
// allocations. `process_cases NAME [TIMES]` runs one, each time in a new process, and exits with 0
// if all do.

#include <dlfcn.h>
#include <plait/engine.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <latch>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "support/gates.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" [[gnu::weak]] void __gcov_dump();

namespace {

using namespace plait;
using namespace plait::testing;

void require(bool holds, std::source_location site = std::source_location::current()) {
  if (holds) return;
  (void)std::fprintf(stderr, "failed at line %u\n", site.line());
  _exit(1);
}

bool succeeded(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

[[noreturn]] void exit_well() { std::exit(0); }  // NOLINT(concurrency-mt-unsafe): that is the test.

/// A static that queued bodies use, made after the engine and so destroyed before it.
struct Tally {
  std::vector<int> counts = std::vector<int>(1);
  Var var = default_engine().var();
  int expected = 0;

  ~Tally() {
    require(counts[0] == expected);
    default_engine().push({writes(var)}, [&] { counts[0] = -1; });  // The engine is still open.
    default_engine().wait(var);
    require(counts[0] == -1);
  }
};

void queue_work() {
  (void)default_engine();
  static Tally tally;
  tally.expected = 300;
  for (int i = 0; i < 300; ++i) {
    default_engine().push({writes(tally.var)}, [] { ++tally.counts[0]; },
                          {.lane = static_cast<Lane>(i / 100)});
  }
}

void exit_with_open_completion() {
  static Engine engine;
  static const Var var = engine.var();
  static const auto* const gate = new Gate(engine, {writes(var)});
  require(gate != nullptr);
  engine.push({writes(var)}, [] { require(false); });
  queue_work();
}

void exit_from_a_body() {
  static const Var var = default_engine().var();
  static std::atomic<bool> other_ran = false;
  require(std::atexit([] { require(other_ran); }) == 0);
  static Engine engine({.threads = 1});
  static const Var own = engine.var();
  engine.push({writes(own)}, [] {
    engine.push({}, [] { other_ran = true; });
    engine.push({writes(own)}, [] { require(false); });
    exit_well();
  });
  for (;;) pause();
}

void exit_on_a_bound_device() {
  static Engine engine({.threads = 2, .bindings = {{.cores = {sched_getcpu()}}}});
  static std::atomic<bool> other_ran = false;
  require(std::atexit([] { require(other_ran); }) == 0);
  engine.push({}, [] {
    engine.push({}, [] { other_ran = true; });
    exit_well();
  });
  for (;;) pause();
}

void exit_from_a_loop_in_a_graph() {
  static Engine engine({.threads = 3});
  static Graph graph(engine);
  graph.add({}, [](Context& context) {
    const std::thread::id owner = std::this_thread::get_id();
    static std::latch both(2);
    context.parallel_for(2, 1, [&](std::int64_t, std::int64_t) {
      both.arrive_and_wait();
      if (std::this_thread::get_id() != owner) exit_well();
    });
  });
  graph.run();
  for (;;) pause();
}

// Registered before any library starts, the handler runs after their destructors. It lingers there,
// as a process that has lost its core would.
void linger_after_the_libraries(int argc, char** argv, char** /*environment*/) {
  if (argc != 2 || std::strcmp(argv[1], "NoThreadUsesOneTbbAfterItsDestructors") != 0) return;
  on_exit([](int, void*) { usleep(30'000); }, nullptr);
}
[[gnu::used, gnu::section(".preinit_array")]] const auto linger = &linger_after_the_libraries;

// They could wait for a lock that one of the parent's threads held.
constinit bool in_child = false;
void fail_after_the_libraries(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  on_exit([](int, void*) { require(!in_child); }, nullptr);
}
[[gnu::used, gnu::section(".preinit_array")]] const auto fail_late = &fail_after_the_libraries;

void a_child_skips_the_libraries() {
  default_engine().push({}, [] {});
  const pid_t child = fork();
  in_child = child == 0;
  if (in_child) std::exit(3);  // NOLINT(concurrency-mt-unsafe)
  int status = 0;
  require(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

void exit_from_a_blocking_body() {
  default_engine().push({}, [] {});
  default_engine().push({}, [] { exit_well(); }, {.lane = Lane::blocking});
  for (;;) pause();
}

void exit_while_another_thread_pushes() {
  static std::atomic<bool> started = false;
  std::thread([] {
    for (const Var var = default_engine().var();; started = true)
      default_engine().push({writes(var)}, [] {});
  }).detach();
  while (!started) std::this_thread::yield();
}

void one_cpu() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  require(sched_setaffinity(0, sizeof one, &one) == 0);
  Engine engine;
  require(engine.threads() == 1);
  std::latch done(5000);
  std::thread([&] {
    for (int i = 0; i < 5000; ++i)
      engine.push({}, [&] { done.count_down(); }, {.device = Device::cpu(i % 5)});
  }).join();
  done.wait();
  engine.wait_all();
}

/// In a child: new work runs on its own threads, on every lane.
void compute(Engine& engine) {
  const Var var = engine.var();
  int count = 0;
  for (int i = 0; i < 3000; ++i)
    engine.push({writes(var)}, [&] { ++count; }, {.lane = static_cast<Lane>(i / 1000)});
  require(engine.wait_for(var, std::chrono::minutes(1)) && count == 3000);
}

void fork_with_work_pending() {
  Engine& engine = default_engine();
  const Var ready = engine.var();
  const Var held = engine.var();
  const Var leased = engine.var();
  int count = 0;
  Gate gate(engine, {writes(held)});
  engine.push({writes(held)}, [] {});
  Occupant sleeper(engine, {}, {.lane = Lane::blocking});
  Lease lease = engine.acquire({writes(leased)});
  for (int i = 0; i < 5000; ++i) engine.push({writes(ready)}, [&] { ++count; });

  const pid_t child = fork();
  gate.open();
  lease.release();
  engine.wait(ready);
  engine.wait(leased);
  require(count == 5000);
  const bool failed = thrown_by([&] { engine.wait(held); }).find("forked") != std::string::npos;
  require(failed == (child == 0));
  compute(engine);
  if (child == 0) {
    require(thrown_by([&] { engine.wait_all(); }).find("forked") != std::string::npos);
    if (__gcov_dump != nullptr) __gcov_dump();  // A child's exit stops short of gcov's destructor.
    exit_well();
  }
  sleeper.leave();
  engine.wait_all();
  require(succeeded(child));
}

void fork_under_a_lease() {
  Engine engine;
  bool released = false;
  Var var = engine.var("", [&] { released = true; });
  Lease lease = engine.acquire({overwrites(var)});
  engine.push({writes(var)}, [] {});
  const pid_t child = fork();
  var = {};
  require(!released);
  lease.release();
  (void)thrown_by([&] { engine.wait_all(); });
  require(released);
  if (child == 0) _exit(0);
  require(succeeded(child));
}

void fork_displaces_a_failure_that_holds_a_variable() {
  Engine engine;
  const Var var = engine.var();
  bool released = false;
  engine.push({writes(var)}, [&] { throw engine.var("", [&] { released = true; }); });
  (void)thrown_by([&] { engine.wait_all(); });
  Gate gate(engine, {overwrites(var)});
  const pid_t child = fork();
  if (child == 0) _exit(released ? 0 : 1);
  require(!released && succeeded(child));
  gate.open();
}

void fork_while_a_graph_is_run() {
  Engine engine;
  int runs = 0;
  const Var var = engine.var();
  Graph graph(engine);
  graph.add({writes(var)}, [&] { ++runs; });
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) graph.run();
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      const int before = runs;
      graph.run();
      engine.wait(var);
      _exit(runs == before + 1 ? 0 : 1);
    }
    require(succeeded(child));
  }
}

void fork_from_bodies() {
  for (const int threads : {1, 2}) {
    Engine engine({.threads = threads});
    std::atomic<int> good = 0;
    const auto body = [&] {
      bool drained = false;
      const Var var = engine.var();
      engine.push({writes(var)}, [&] { drained = true; });
      const pid_t child = fork();
      if (child == 0) {
        std::latch ran(1);
        engine.push({writes(var)}, [&] { ran.count_down(); });
        ran.wait();
        _exit(drained ? 0 : 1);
      }
      good += succeeded(child) ? 1 : 0;
    };
    for (const Lane lane : {Lane::compute, Lane::compute, Lane::blocking})
      engine.push({}, body, {.lane = lane});
    engine.wait_all();
    require(good == 3);
  }
}

void fork_while_threads_push() {
  Engine engine;
  std::array<long, 4> counts{};
  std::array<Var, 4> vars;
  std::atomic<bool> stop = false;
  std::vector<std::jthread> pushers;
  for (int i = 0; i < 4; ++i) {
    vars[i] = engine.var();
    pushers.emplace_back([&, i] {
      long pushed = 0;
      for (; !stop; ++pushed) engine.push({writes(vars[i])}, [&, i] { ++counts[i]; });
      engine.wait(vars[i]);
      require(counts[i] == pushed);
    });
  }
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      for (int i = 0; i < 4; ++i)
        require(engine.wait_for(vars[i], std::chrono::seconds(0)) &&
                counts[i] == static_cast<long>(vars[i].version()));
      execlp("true", "true", nullptr);
      _exit(1);
    }
    require(succeeded(child));
  }
  stop = true;
}

void watchdog() {
  std::array<int, 2> pipe_ends{};
  const int real_stderr = dup(STDERR_FILENO);
  require(pipe(pipe_ends.data()) == 0 && dup2(pipe_ends[1], STDERR_FILENO) != -1);
  setenv("PLAIT_WATCHDOG", "0.01", 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  Engine engine;
  const Var var = engine.var();
  Gate gate(engine, {writes(var)}, {.name = "download"});
  std::string heard;
  std::thread listener([&] {
    for (char next = 0; !heard.ends_with(".\n") && read(pipe_ends[0], &next, 1) == 1;)
      heard += next;
    gate.open();
  });
  engine.wait(var);
  listener.join();
  dup2(real_stderr, STDERR_FILENO);
  require(heard.find("after 0.01 s, wait") != std::string::npos &&
          heard.find("\"download\"") != std::string::npos);
}

thread_local long allocations = 0;
thread_local long allocations_left = -1;
thread_local long refusals_left = 0;

void steady_pushes_allocate_nothing() {
  Engine engine({.schedule = Schedule::serial});  // Whose warm state does not depend on timing.
  std::array<Var, 9> vars;
  for (Var& var : vars) var = engine.var();
  const std::vector<Access> many = {reads(vars[1]), reads(vars[2]), reads(vars[3]),
                                    reads(vars[4]), reads(vars[5]), commutes(vars[6])};
  const auto round = [&] {
    for (int i = 0; i < 20'000; ++i) {
      engine.push({i % 65 == 0 ? writes(vars[0]) : reads(vars[0])}, [kept = vars[8]] {});
      engine.push(many, [payload = std::array<char, 128>()] { (void)payload; },
                  {.name = "a name that is too long to keep in place"});
    }
  };
  round();
  const long before = allocations;
  round();
  require(allocations == before);
}

void pushes_survive_failed_allocations() {
  int refused = 0;
  for (long allowed = 0; allowed < 40; ++allowed) {
    Engine engine({.threads = 1});
    std::vector<Var> vars(300);
    std::vector<Access> accesses;
    accesses.reserve(vars.size());
    for (Var& var : vars) accesses.push_back(reads(var = engine.var()));
    Gate gate(engine, {writes(vars[0])});
    std::atomic<int> ran = 0;
    int pushed = 0;
    allocations_left = allowed;
    for (int i = 0; i < 600; ++i) {
      try {
        engine.push(std::span(accesses).first(1 + (i / 2)),
                    [&, large = std::array<char, 200>()] { ran += 1 + large[0]; });
        ++pushed;
      } catch (const std::bad_alloc&) {
        ++refused;
      }
    }
    gate.open();
    engine.wait_all();
    require(pushed >= 599 && ran == pushed);
  }
  require(refused > 20);
}

void failures_need_no_memory() {
  Engine engine({.schedule = Schedule::serial});
  const Var var = engine.var();
  Var doomed = engine.var("a name that is allocated", [] { throw 1; });
  std::stop_source stopped;
  stopped.request_stop();
  engine.push({}, [] {});
  refusals_left = 100;
  engine.push({writes(var)}, [] { require(false); }, {.stop = stopped.get_token()});
  doomed = {};
  refusals_left = 0;
  require(thrown_by([&] { engine.wait(var); }).find("bad_alloc") != std::string::npos);
  require(thrown_by([&] { engine.wait_all(); }).find("1 more failed") != std::string::npos);
}

std::atomic<int> thread_refusals_left = 0;

void waits_ask_again_for_threads() {
  for (const int way : {0, 1, 2}) {
    int ran = 0;
    std::optional<Engine> engine(std::in_place, EngineOptions{.max_pending = 1});
    const Var var = engine->var();
    thread_refusals_left = 2;  // The first retry fails too.
    engine->push({writes(var)}, [&] { ++ran; }, {.lane = Lane::copy});
    if (way == 0) engine->wait(var);
    if (way == 1) engine->push({}, [] {});
    engine.reset();
    require(ran == 1 && thread_refusals_left <= 0);
  }
}

void the_end_needs_no_thread() {
  thread_refusals_left = INT_MAX;
  for (const Schedule schedule : {Schedule::parallel, Schedule::serial, Schedule::shuffle}) {
    int ran = 0;
    {
      Engine engine({.threads = 4, .schedule = schedule});
      const Var var = engine.var();
      for (int i = 0; i < 300; ++i) {
        engine.push({writes(var)}, [&] { ++ran; }, {.lane = static_cast<Lane>(i % 3)});
        engine.push({}, [] {});
      }
    }
    require(ran == 300);
  }
  // Nor does an end that one of its own operations brings about: that is left to the exit.
  auto engine = std::make_shared<Engine>(EngineOptions{.schedule = Schedule::serial});
  Engine& same = *engine;
  bool ran = false;
  same.push({}, [&ran, last = std::move(engine)] { ran = true; });
  require(ran);
}

void* allocate(std::size_t size, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (allocations_left-- == 0 || refusals_left-- > 0 ||
      posix_memalign(&memory, alignment, size) != 0)
    throw std::bad_alloc();
  return memory;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size) { return allocate(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, std::max(sizeof(void*), static_cast<std::size_t>(alignment)));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*main)(void*), void* argument) {
  if (thread_refusals_left-- > 0) return EAGAIN;
  const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, main, argument);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(int argc, char** argv) {
  if (argc == 3) {
    std::array<char*, 3> arguments = {argv[0], argv[1], nullptr};
    for (int times = std::stoi(argv[2]); times != 0; --times) {
      pid_t child = 0;
      require(posix_spawn(&child, argv[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
              succeeded(child));
    }
    return 0;
  }
  const std::map<std::string, void (*)()> cases = {
      {"ReturnFromMainFinishesQueuedWork", queue_work},
      {"ExitFailsWhatAwaitsAnOpenCompletion", exit_with_open_completion},
      {"ExitFromABodyFinishesOtherWork", exit_from_a_body},
      {"NoThreadUsesOneTbbAfterItsDestructors", exit_from_a_blocking_body},
      {"WorkAdvancesOnOneCpuAfterThePusherEnds", one_cpu},
      {"ForkDrainsWhatCanRunAndFailsTheRestInTheChild", fork_with_work_pending},
      {"ALeaseStillHoldsItsVariableInTheChild", fork_under_a_lease},
      {"ExitIsCleanWhileAnotherThreadPushes", exit_while_another_thread_pushes},
      {"AForkDestroysNoExceptionUnderALock", fork_displaces_a_failure_that_holds_a_variable},
      {"AChildMayRunAGraphThatAnotherThreadWasRunning", fork_while_a_graph_is_run},
      {"ExitFromABodyFinishesOtherWorkOfItsBoundDevice", exit_on_a_bound_device},
      {"ExitMayComeFromAPieceOfALoopInAGraph", exit_from_a_loop_in_a_graph},
      {"BodiesMayFork", fork_from_bodies},
      {"AForkedChildStopsShortOfOneTbbsDestructors", a_child_skips_the_libraries},
      {"SubprocessesStartWhileFourThreadsPush", fork_while_threads_push},
      {"TheWatchdogExplainsALongWait", watchdog},
      {"SteadyPushesAllocateNothing", steady_pushes_allocate_nothing},
      {"ACancellationOrAFailedReleaseNeedsNoMemory", failures_need_no_memory},
      {"WaitsAskAgainForThreadsThatWereRefused", waits_ask_again_for_threads},
      {"TheEndRunsQueuedWorkIfNoThreadCanStart", the_end_needs_no_thread},
      {"APushThatCannotAllocateHasNoEffect", pushes_survive_failed_allocations}};
  require(argc == 2);
  cases.at(argv[1])();
}
