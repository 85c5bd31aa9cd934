#include <plait/engine.h>

#include <cassert>

int main() {
  plait::Engine engine;
  const plait::Var speed = engine.var();
  const plait::Var place = engine.var();
  int v = 0;
  int x = 0;
  plait::Graph step(engine);
  step.add({plait::writes(speed)}, [&] { v += 1; });
  step.add({plait::reads(speed), plait::writes(place)}, [&] { x += v; });
  for (int i = 0; i < 100; ++i) step.run();
  engine.wait(place);
  assert(x == 5050);
}
