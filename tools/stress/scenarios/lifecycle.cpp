// Engines made and destroyed under load, fork, exit with work queued, and one CPU.

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <optional>
#include <thread>

#include "board.h"
#include "program.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

void require_success(pid_t child, const char* otherwise) {
  int status = 0;
  require(child > 0 && waitpid(child, &status, 0) == child && status == 0, otherwise);
}

/// An engine ends with work queued, and with some that awaits a completion or a lease for ever.
void end_an_engine(Random& random, int threads) {
  std::optional<Program> survivor;
  Completion open;
  Lease held;
  {
    Engine engine(random_engine(random, threads));
    Mix mix = Mix::random(random);
    mix.faults = random.pick({0, 32});
    mix.burst = 100;
    mix.waits_for_all = false;
    survivor.emplace(engine, mix, random());
    const Var stuck = engine.var("stuck", [token = Token()] {});
    if (random.one_in(2)) {
      held = engine.acquire({writes(stuck)});
    } else {
      engine.push_async({writes(stuck)},
                        [&, token = Token()](Completion done) { open = std::move(done); });
    }
    engine.push({reads(stuck)}, [token = Token()] { fail("it ran without its turn"); });
    count_faults(1);
    survivor->play(random.below(sanitized ? 200 : 2000));
    if (random.one_in(2)) survivor.reset();
  }
  if (random.one_in(2)) open();
}

/// The child must see the compute work done and be able to go on, and the parent is unaffected.
void fork_under_load(Random& random, int threads) {
  Engine engine(random_engine(random, threads));
  Mix others = Mix::random(random);
  const std::jthread load([&, seed = random()](const std::stop_token& stop) {
    Program program(engine, others, seed);
    // It must end by itself, or its progress would hide a fork that hangs.
    for (int i = 0; i < 2000 && !stop.stop_requested(); ++i) program.play(100);
  });
  Mix mix = Mix::random(random);
  mix.lanes = mix.async = mix.nested = 0;  // Only compute work is drained.
  mix.waits_for_all = false;               // In the child, the rest of the load has failed.
  Program program(engine, mix, random());
  for (int i = 0; i < 3; ++i) {
    program.play(random.below(2000));
    const pid_t child = fork();
    if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    program.play(100);
    program.check();
    if (child == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the test.
    require_success(child, "a forked child failed");
  }
}

}  // namespace

void play_exit(const Round& round) {
  Random random(round.seed);
  Engine& engine = default_engine();
  const auto check = [] { require(Token::alive == 0, "exit left queued work undone"); };
  require(std::atexit(check) == 0, "atexit failed");
  Program(engine, Mix::random(random), random()).play(1000);
}

void play_one_cpu(const Round& round) {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  require(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity failed");
  Random random(round.seed);
  Engine engine({.threads = random.pick({1, round.threads})});
  const Mix mix = Mix::random(random);
  on_threads(2, random, [&](Random& own) { Program(engine, mix, own()).play(1000); });
  // The pushers have ended and nothing waits in the engine, yet the work must advance.
  while (Token::alive != 0) usleep(1000);
}

void play_lifecycle(const Round& round) {
  Random random(round.seed);
  on_threads(round.threads, random, [&](Random& own) {
    for (int i = 0; i < 4; ++i) end_an_engine(own, round.threads);
  });
  // The sanitizers do not support starting threads in the child of a process that had some.
  if (!sanitized) fork_under_load(random, round.threads);
  require_success(start_worker("lifecycle-exit", STDERR_FILENO), "exit with work queued failed");
  require_success(start_worker("lifecycle-one-cpu", STDERR_FILENO), "the run on one CPU failed");
}

}  // namespace plait::stress
