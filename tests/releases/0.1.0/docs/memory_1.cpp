#include <plait/plait.h>

#include <algorithm>
#include <numeric>

int main() {
  plait::Engine engine;
  const plait::Buffer buffer(1000 * sizeof(int), engine);
  engine.push({plait::overwrites(buffer)}, [buffer](plait::Context& context) {
    const std::span<int> counts = plait::scratch<int>(context, 1000);
    std::iota(counts.begin(), counts.end(), 0);
    std::ranges::reverse_copy(counts, buffer.data<int>(context).begin());
  });
  engine.wait(buffer);
}
