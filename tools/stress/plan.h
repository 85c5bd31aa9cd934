#pragma once

#include <cstdint>
#include <span>

namespace plait::stress {

/// What the command line asks for.
struct Plan {
  int scenario = -1;  ///< An index into `scenarios()`, or -1 for all that are listed.
  std::uint64_t seed = 0;
  int threads = 0;
  double seconds = 10;       ///< 0 means no limit.
  std::uint64_t rounds = 0;  ///< Of each scenario. 0 means no limit.
  double timeout = 60;
  bool repeat = false;
  bool yields = false;
};

/// All that one round of a scenario depends on, but for timing.
struct Round {
  std::uint64_t seed;
  int threads;
};

struct Scenario {
  const char* name;
  void (*play)(const Round&);
  const char* description = nullptr;  ///< Null if it is not listed, and runs only when named.
  bool needs_cuda = false;            ///< Without a device it is left out, unless it is named.
};

[[nodiscard]] std::span<const Scenario> scenarios() noexcept;

/// Has a worker process carry out the plan, and reports on it. Returns the exit status.
[[nodiscard]] int supervise(const Plan& plan);

/// The whole of a worker process. With a `part`, it plays only that, for the round in progress.
[[nodiscard]] int work(const char* part);

}  // namespace plait::stress
