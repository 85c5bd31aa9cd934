#include <plait/engine.h>

int main() {
  plait::Engine engine;
  const plait::Var var = engine.var();
  int value = 1;
  engine.push({plait::writes(var)}, [&] { value += 2; });
  engine.push({plait::writes(var)}, [&] { value *= 2; });
  engine.wait(var);
  return value == 6 ? 0 : 1;
}
