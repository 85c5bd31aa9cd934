// Plait, as examples/frames.cpp and examples/pack.cpp use it.

#include <plait/engine.h>

#include <vector>

#include "embedding/jobs.h"

int main(int argc, char** argv) {
  bench::initialize(argc, argv);
  plait::Engine engine;

  bench::add_frame_loop([&engine](frames::World& world, const auto& play) {
    std::vector<plait::Var> vars(frames::components);
    for (plait::Var& var : vars) var = engine.var();
    plait::Graph frame(engine);
    for (const frames::System& system : frames::systems) {
      frame.add({plait::reads(vars[system.reads[0]]), plait::reads(vars[system.reads[1]]),
                 plait::writes(vars[system.writes])},
                [&] { world.run(system); },
                {.lane = system.on_main_thread ? plait::Lane::main_thread : plait::Lane::compute});
    }
    play([&] { frame.submit().get(); });
  });

  bench::add_pipelines([&engine](const pack::Paths& paths, auto transform, pack::Archive& archive) {
    const plait::Var output = engine.var();
    plait::Scope scope(engine, {.limit = 2 * bench::files_in_flight});
    for (const auto& path : paths) {
      const auto block = scope.submit([&path, transform] {
        pack::Block made = pack::read(path);
        transform(made);
        return made;
      });
      scope.submit([&](const pack::Block& done) { archive.append(done); }, plait::reads(block),
                   plait::writes(output));
    }
    scope.wait();
  });
  return bench::run();
}
