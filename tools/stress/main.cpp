#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>

#include "plan.h"

namespace plait::stress {
namespace {

/// Unlike CLI11's own range, it refuses NaN, and a negative number where none can be held.
template <class Number>
CLI::Validator between(Number least, Number most, const std::string& wanted) {
  return {[=](const std::string& text) {
            Number value{};
            const char* end = text.data() + text.size();
            const auto [stop, error] = std::from_chars(text.data(), end, value);
            const bool good =
                error == std::errc() && stop == end && value >= least && value <= most;
            return good ? "" : "it is \"" + text + "\", but must be " + wanted;
          },
          ""};
}

int run(int argc, char** argv) {
  Plan plan{
      .seed =
          static_cast<std::uint32_t>(std::chrono::system_clock::now().time_since_epoch().count()),
      .threads = std::clamp(2 * static_cast<int>(std::thread::hardware_concurrency()), 4, 256)};
  std::string name;
  bool list = false;
  const CLI::Validator duration = between(0.1, 1e9, "a number of seconds, at least 0.1");

  CLI::App app("Runs random work on Plait, and fails on a wrong value, a leak or a hang.",
               "plait-stress");
  app.add_flag("--list", list, "List the scenarios");
  app.add_option("--scenario", name, "Run this one, and not all in turn");
  const CLI::Option* seconds =
      app.add_option("--seconds", plan.seconds,
                     "Time for the whole run (10, unless --rounds is given)")
          ->check(duration);
  app.add_option("--rounds", plan.rounds, "Stop after this many rounds of each scenario")
      ->check(between<std::uint64_t>(1, UINT64_MAX, "a positive whole number"));
  app.add_option("--seed", plan.seed, "The first round's seed; each next is one higher (random)")
      ->check(between<std::uint64_t>(0, UINT64_MAX, "a whole number below 2^64"));
  app.add_flag("--repeat", plan.repeat, "Give every round the same seed");
  app.add_option("--threads", plan.threads, "The most workers, and pushers (twice the cores)")
      ->check(between(1, 256, "a whole number from 1 to 256"));
  app.add_flag("--yields", plan.yields,
               "Delay the engine's atomic steps; needs a PLAIT_YIELDS build");
  app.add_option("--timeout", plan.timeout, "Seconds without progress that count as a hang (60)")
      ->check(duration);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (plan.rounds != 0 && seconds->empty()) plan.seconds = 0;

  for (int index = 0; const Scenario& scenario : scenarios()) {
    if (list && scenario.description)
      std::printf("%-10s %s\n", scenario.name, scenario.description);
    if (name == scenario.name) plan.scenario = index;
    ++index;
  }
  if (list) return 0;
  if (plan.scenario < 0 && app.count("--scenario") != 0) {
    throw std::invalid_argument("there is no scenario \"" + name + "\"; --list names them");
  }
  return supervise(plan);
}

}  // namespace
}  // namespace plait::stress

int main(int argc, char** argv) {
  if (std::string_view(argv[0]) == "plait-stress-worker") return plait::stress::work(argv[1]);
  try {
    return plait::stress::run(argc, argv);
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "plait-stress: %s\n", error.what());
    return 2;
  }
}
