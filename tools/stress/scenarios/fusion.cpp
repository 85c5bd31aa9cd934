// Random array programs, against the same without fusion or without parallel tiles.

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "array_program.h"
#include "checks.h"
#include "plait/ops/detail/launch.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

struct Setting {
  Schedule schedule;
  bool fuses;
  ArrayFeatures features;
};

void report_failures(Engine& engine) {
  try {
    engine.wait_all();
  } catch (const OpError&) {  // NOLINT(bugprone-empty-catch): those that no program looked at.
  }
}

/// Plays programs on several threads at once, and then again one by one.
void compare(const Round& round, const Setting& tried, const Setting& plain) {
  Random random(round.seed);
  EngineOptions options = random_engine(random, round.threads);
  const bool was_on = detail::fusion_is_on();
  std::mutex mutex;
  std::map<std::uint64_t, std::vector<std::string>> results;

  options.schedule = tried.schedule;
  detail::set_fusion(tried.fuses);
  Engine engine(options);
  on_threads(1 + random.below(std::min(round.threads, 3)), random, [&](Random& own) {
    for (int i = sanitized ? 1 : 4; i != 0; --i) {
      const std::uint64_t seed = own();
      auto seen = play_array_program(engine, seed, tried.features);
      const std::scoped_lock lock(mutex);
      results[seed] = std::move(seen);
    }
  });
  report_failures(engine);

  options.schedule = plain.schedule;
  detail::set_fusion(plain.fuses);
  Engine reference(options);
  for (const auto& [seed, seen] : results)
    require_same(seen, play_array_program(reference, seed, plain.features));
  report_failures(reference);
  detail::set_fusion(was_on);
}

}  // namespace

void play_fusion(const Round& round) {
  compare(round, {Schedule::parallel, true, {}}, {Schedule::parallel, false, {}});
}

void play_tiles(const Round& round) {
  const bool obstacles = round.seed % 2 == 0;
  compare(round, {Schedule::parallel, true, {.tiles = true, .obstacles = obstacles}},
          {Schedule::serial, false, {.tiles = obstacles, .obstacles = obstacles}});
}

}  // namespace plait::stress
