// Random programs beside a host's own oneTBB: pushed from its loops, with its loops in bodies, on
// bound devices, and under its limits.

#include <sched.h>

#include <atomic>

#include "host_tbb.h"
#include "program.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

/// Runs `host_loop` with the order that ThreadSanitizer cannot see there.
void loop(int count, bool cancels, detail::FunctionRef<void(int)> iteration) {
  static constinit std::atomic<unsigned> hand_offs = 0;
  const auto call = [](void* argument, int index) {
    hand_offs.fetch_add(1);
    (*static_cast<detail::FunctionRef<void(int)>*>(argument))(index);
    hand_offs.fetch_add(1);
  };
  hand_offs.fetch_add(1);
  host_loop(count, cancels, call, &iteration);
  hand_offs.fetch_add(1);
}

void push_bodies_with_loops(Engine& engine, Random& random) {
  constexpr int bodies = 20;
  constexpr int iterations = 50;
  const Var var = engine.var();
  std::atomic<int> ran = 0;
  for (int i = 0; i < bodies; ++i) {
    engine.push({reads(var)}, [&] { loop(iterations, false, [&](int) { ++ran; }); },
                {.device = Device::cpu(random.below(3))});
  }
  engine.wait(var);
  require(ran == bodies * iterations, "a host's cancellation reached a loop in a body");
  count_operations(bodies);
}

void play_in_loop(Random& random, int threads) {
  EngineOptions options = random_engine(random, threads);
  if (random.one_in(2)) options.bindings = {{}, {.cores = {sched_getcpu()}}};
  Engine engine(options);
  Mix mix = Mix::random(random);
  mix.placed = 512;
  mix.waits_for_all = false;
  const auto play = [&, seed = random()](int index) {
    Random own(seed + index);
    Program program(engine, mix, own());
    program.play(sanitized ? 300 : 3000);
    push_bodies_with_loops(engine, own);
    program.check();
  };
  loop(2 * threads, random.one_in(4), play);
  engine.wait_all();
}

}  // namespace

void play_host(const Round& round) {
  Random random(round.seed);
  const auto play = [&] { play_in_loop(random, round.threads); };
  if (random.one_in(2)) return play();
  // A raised limit gives a small machine the workers of a large one.
  with_host_limit(random.pick({1, 2, round.threads, round.threads}), play);
}

}  // namespace plait::stress
