// Random programs over every access mode, lane, priority, device, graph and lease.

#include <chrono>

#include "program.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

/// Each push comes as the lane's threads are leaving, and no later one makes up for a lost wake-up.
void push_one_at_a_time(Lane lane) {
  Engine engine({.blocking_threads = 1});
  const Var var = engine.var();
  for (int pushed = 1, ran = 0; pushed <= 100; ++pushed) {
    engine.push({writes(var)}, [&] { ++ran; }, {.lane = lane});
    require(engine.wait_for(var, std::chrono::hours(1)) && ran == pushed, "a wait came too early");
    count_operations(1);
  }
}

}  // namespace

void play_programs(const Round& round) {
  for (const Lane lane : {Lane::compute, Lane::copy, Lane::blocking}) push_one_at_a_time(lane);

  Random random(round.seed);
  Engine engine(random_engine(random, round.threads));
  const Mix mix = Mix::random(random);
  const bool traced = random.one_in(8);
  if (traced) engine.start_trace({.max_operations = 5000});
  play_together(engine, mix, random.one_in(4) ? 1 : 1 + random.below(round.threads), random);
  if (traced) require(!engine.stop_trace().summary().empty(), "a trace has no summary");
  engine.wait_all();
  require(Token::alive == 0, "wait_all returned before a closure or a variable was released");
}

void play_dense_programs(const Round& round) {
  Random random(round.seed);
  Engine engine({.threads = round.threads});
  Mix mix = Mix::random(random);
  mix.lanes = mix.slow = mix.loops = mix.async = mix.nested = mix.leases = mix.waits = 0;
  play_together(engine, mix, 1 + random.below(round.threads), random);
}

}  // namespace plait::stress
