#include <plait/engine.h>

#include <iostream>

int main() {
  plait::Engine engine;
  const plait::Var var = engine.var();
  engine.start_trace();
  for (int i = 0; i < 10; ++i) engine.push({plait::writes(var)}, [] {}, {.name = "step"});
  engine.wait_all();
  const plait::Trace trace = engine.stop_trace();
  std::cout << trace.summary();
}
