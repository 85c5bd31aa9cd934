#include <plait/engine.h>

#include <cassert>
#include <stdexcept>

int main() {
  plait::Engine engine;
  const plait::Var raw = engine.var();
  const plait::Var parsed = engine.var();
  engine.push({plait::writes(raw)}, [] { throw std::runtime_error("no file"); }, {.name = "load"});
  engine.push({plait::reads(raw), plait::writes(parsed)}, [] { assert(false); });
  try {
    engine.wait(parsed);
    return 1;
  } catch (const plait::OpError& error) {
    assert(error.operation() == "load");
  }
  engine.clear_failure(parsed);
  engine.wait(parsed);
}
