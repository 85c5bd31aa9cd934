#pragma once

#include <sched.h>

#include <cfenv>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "plait/engine/options.h"
#include "platform/float_modes.h"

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

  cpu_set_t affinity;         ///< Of the thread that made the engine.
  std::fenv_t float_modes{};  ///< Of the thread that made the engine.
  std::uint64_t float_controls = detail::float_controls();
  int cores;  ///< How many the affinity mask and the quota allow.
  int threads;
  int blocking_threads;
  std::size_t max_pending;
  Schedule schedule = Schedule::parallel;
  bool checks = false;  ///< For `Schedule::check`. Then `schedule` is serial.
  std::uint64_t seed;
  bool pusher_helps;
  std::vector<cpu_set_t> bindings;  ///< By device. An empty set means any core.
  std::optional<std::chrono::nanoseconds> watchdog;
  std::filesystem::path trace_file;
  std::function<void()> on_main_thread_ready;
};

}  // namespace plait::detail
