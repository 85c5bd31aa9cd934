#pragma once

#include <sched.h>

#include <cfenv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plait/engine/options.h"

namespace plait::detail {

/// An engine's options, checked, with the environment and the machine filling the gaps.
struct Settings {
  /// Throws `Error`, naming the option or variable at fault.
  explicit Settings(const EngineOptions& options);

  /// Whether an idle thread can spin without keeping a busy one from its core.
  [[nodiscard]] bool may_spin() const noexcept { return cores > 1 && threads <= cores; }

  [[nodiscard]] int bodies_at_once() const noexcept {
    return schedule == Schedule::parallel ? threads : 1;
  }

  cpu_set_t affinity{};       ///< Of the thread that made the engine.
  std::fenv_t float_modes{};  ///< Likewise.
  int cores;                  ///< That the affinity mask and the quota allow.
  int threads;
  int blocking_threads;
  std::size_t max_pending;
  Schedule schedule = Schedule::parallel;
  std::uint64_t seed;
  bool pusher_helps;
  std::uint64_t bound = 0;  ///< A bit for each device that has a binding.
  std::vector<cpu_set_t> bindings;
  std::optional<std::chrono::nanoseconds> watchdog;
  std::filesystem::path trace_file;
};

/// The cores that this process's control groups allow, rounded up, read from the files below
/// `root`.
[[nodiscard]] std::optional<int> cpu_quota(const std::string& root);

}  // namespace plait::detail
