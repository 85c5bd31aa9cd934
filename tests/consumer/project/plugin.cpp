#include <plait/engine.h>

extern "C" int run_plugin() {
  plait::Engine engine;
  int count = 0;
  const plait::Var var = engine.var();
  for (int i = 0; i < 100; ++i) engine.push({plait::writes(var)}, [&] { ++count; });
  engine.wait(var);
  return count;
}
