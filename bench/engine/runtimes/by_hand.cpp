// No scheduler: each program in the best order that we know, on a thread for every core.
// The configuration "bound" keeps each thread on its core.

#include "engine/programs.h"

int main(int argc, char** argv) {
  const bool bound = bench::initialize(argc, argv, {"default", "bound"}) == "bound";
  bench::Team team(bench::cores());
  if (bound) team.bind();
  bench::for_each_program([&team](const char* name, auto make) {
    bench::add_program(name, make, [&team](auto& program) {
      return bench::seconds([&] { program.by_hand(team); });
    });
  });
  return bench::run();
}
