// Random programs over every access mode, lane, priority, device, graph and lease.

#include "program.h"
#include "scenarios.h"

namespace plait::stress {

void play_programs(const Round& round) {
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
