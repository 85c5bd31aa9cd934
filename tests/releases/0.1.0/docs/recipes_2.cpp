#include <plait/engine.h>

#include <cassert>
#include <vector>

int main() {
  plait::Engine engine;
  const plait::Var sum = engine.var("total");
  std::vector<int> parts(10);
  int total = 0;
  for (int i = 0; i < 10; ++i) {
    const plait::Var part = engine.var();
    engine.push({plait::overwrites(part)}, [&, i] { parts[i] = i * i; });
    engine.push({plait::reads(part), plait::commutes(sum)}, [&, i] { total += parts[i]; });
  }
  engine.wait(sum);
  assert(total == 285);
}
