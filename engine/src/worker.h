#pragma once

#include <sched.h>

#include <cstdint>

#include "core.h"

namespace plait::detail {

/// One stay of one thread in a seat of the crew. It serves all the devices in turn.
class Worker {
 public:
  Worker(Core& core, Crew& crew, unsigned device, bool from_arena) noexcept;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Returns once it has left its seat.
  void work() noexcept;

 private:
  static constexpr std::int64_t least_patience = 2;

  [[nodiscard]] Operation* take() noexcept;
  void prepare_for(const Operation& op) noexcept;
  void bind(unsigned device) noexcept;
  [[nodiscard]] bool search() noexcept;
  [[nodiscard]] bool stay() noexcept;

  Core& core_;
  Crew& crew_;
  bool from_arena_;
  Crew::Standing standing_ = Crew::Standing::arrived;
  std::uint32_t first_epoch_;
  std::uint32_t epoch_;

  Cursor cursor_;
  std::int64_t patience_ = least_patience;
  Flow flow_;
  int searchers_ = 1;
  Clock::time_point dry_since_;
  Clock::time_point looked_at_;
  std::uint64_t batch_ = 0;  ///< Operations run since then.

  const cpu_set_t* binding_ = nullptr;
  cpu_set_t home_{};
};

}  // namespace plait::detail
