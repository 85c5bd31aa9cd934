// A frame loop. Its 40 systems are recorded once, each with what it reads and writes. Those that
// would call a window or a graphics context run on the main thread, beside the others.
//
//   PLAIT_TRACE=frames.json frames     writes a timeline

#include "frames.h"

#include <plait/engine.h>

#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

constexpr int frame_count = 120;

/// Returns the mean milliseconds of a frame.
double play(const auto& frame) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < frame_count; ++i) frame();
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  return took.count() / frame_count;
}

}  // namespace

int main() try {
  frames::World world;
  plait::Engine engine;
  std::vector<plait::Var> vars(frames::components);
  for (plait::Var& var : vars) var = engine.var();

  plait::Graph frame(engine);
  for (const frames::System& system : frames::systems) {
    const auto body = [&world, &system, window = std::this_thread::get_id()] {
      if (system.on_main_thread && std::this_thread::get_id() != window)
        throw std::logic_error("this is not the window's thread");
      world.run(system);
    };
    const auto lane = system.on_main_thread ? plait::Lane::main_thread : plait::Lane::compute;
    frame.add({plait::reads(vars[system.reads[0]]), plait::reads(vars[system.reads[1]]),
               plait::writes(vars[system.writes])},
              body, {.name = system.name, .lane = lane});
  }

  std::printf("frames: 40 systems over 200,000 entities, six of them on the main thread.\n");
  const double parallel = play([&] { frame.submit().get(); });
  frames::World plain;
  const double serial = play([&] {
    for (const frames::System& system : frames::systems) plain.run(system);
  });
  if (world != plain) throw std::runtime_error("the worlds differ");
  std::printf("  A frame takes %.2f ms, and %.2f in a plain loop. The worlds are equal.\n",
              parallel, serial);
} catch (const std::exception& error) {
  std::fprintf(stderr, "frames: %s\n", error.what());
  return 1;
}
