#include <plait/engine.h>

#include <iostream>

int main() {
  plait::Engine engine;
  const plait::Var a = engine.var(), b = engine.var();
  int x = 0, y = 0;

  engine.push({plait::writes(a)}, [&] { x = 20; });  // These two run in parallel,
  engine.push({plait::writes(b)}, [&] { y = 22; });
  engine.push({plait::reads(a), plait::writes(b)}, [&] { y += x; });  // and this one after both.
  engine.wait(b);
  std::cout << y << '\n';  // 42
}
