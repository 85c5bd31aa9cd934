#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "sched/serial_executor.h"

namespace plait::detail {

/// The executor of `Schedule::check`. It is the serial one, but each operation runs on a new
/// thread, whose start and end ThreadSanitizer does not see. So the sanitizer knows of no order but
/// the declared one.
class CheckExecutor final : public SerialExecutor {
 public:
  CheckExecutor(const Settings& settings, Runner& runner)
      : SerialExecutor(settings, runner, false) {}

  void stop() noexcept override;

 private:
  class OperationThread;

  JobList run(Job& job, RunContext& context) noexcept override;

  /// The sanitizer soon forgets the accesses and the name of a thread that has ended. So the
  /// latest threads stay, asleep. Each costs up to 1 MB.
  std::array<std::atomic<OperationThread*>, 500> kept_{};  ///< Owned.
  std::atomic<std::size_t> finished_ = 0;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace plait::detail
