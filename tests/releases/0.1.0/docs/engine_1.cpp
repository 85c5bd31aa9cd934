#include <plait/engine.h>

#include <cassert>

int main() {
  plait::Engine engine({.threads = 4});
  int* x = new int(1);
  int y = 0;
  const plait::Var a = engine.var("x", [x] { delete x; });
  const plait::Var b = engine.var("y");

  engine.push({plait::writes(a)}, [x] { *x += 2; });
  engine.push({plait::reads(a), plait::overwrites(b)}, [x, &y] { y = *x; }, {.name = "copy"});
  engine.wait(b);
  assert(y == 3 && b.version() == 1);
}
