#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>

#include "sched/workplace.h"

namespace plait::detail {

/// One thread running compute tasks, from its arrival until it has had none for a while. It is a
/// worker, or a caller with a goal.
class Worker {
 public:
  using Role = WorkerPool::Role;

  Worker(Workplace& place, Role role, Goal* goal) noexcept
      : place_(place), role_(role), goal_(goal) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { pin(nullptr); }

  void serve() noexcept;

  /// Set when the calling thread adds work, so that a worker looks for it at once.
  static inline constinit thread_local bool has_pushed = false;
  /// The device with a binding that the calling thread is running tasks of, if any.
  static inline constinit thread_local DeviceQueue* occupied = nullptr;

 private:
  // With a slot.
  void work() noexcept;
  [[nodiscard]] Task* run(Task& task) noexcept;
  [[nodiscard]] Task* take() noexcept;
  [[nodiscard]] Task* take_from_any() noexcept;
  [[nodiscard]] Task* take_from(DeviceQueue& queue) noexcept;
  [[nodiscard]] Task* take_from_batch() noexcept;
  [[nodiscard]] bool link_ring() noexcept;
  [[nodiscard]] bool join_opening() noexcept;
  void put_back(Task* task) noexcept;
  [[nodiscard]] bool must_stop() const noexcept;

  // Between rounds of tasks.
  [[nodiscard]] Task* review(Task* next) noexcept;
  void measure(Clock::duration elapsed) noexcept;

  // Moving between devices.
  [[nodiscard]] bool may_enter(const DeviceQueue& queue) const noexcept;
  [[nodiscard]] bool enter(unsigned device) noexcept;
  void leave_device() noexcept;
  void stop_draining() noexcept;
  void pin(const cpu_set_t* binding) noexcept;

  // Without a slot, in search.cpp.
  [[nodiscard]] std::optional<unsigned> search() noexcept;
  [[nodiscard]] bool sees_work() noexcept;
  [[nodiscard]] bool batch_is_stuck(unsigned device) noexcept;
  [[nodiscard]] bool pause() noexcept;

  Workplace& place_;
  const Role role_;
  Goal* const goal_;  ///< Null for a worker.
  bool leaving_ = false;
  Clock::time_point arrived_at_;

  RunContext context_{&place_.executor};
  SlotState* slot_ = nullptr;
  std::uint64_t tasks_run_ = 0;  ///< Since it got the slot.
  int round_size_ = 1;
  int round_left_ = 1;
  Clock::time_point round_start_;  ///< Unset until a caller has run one task.

  unsigned device_ = 0;
  DeviceQueue* queue_ = nullptr;  ///< Of that device, while it is there.
  bool draining_ = false;
  bool in_batch_ = false;         ///< It takes from the ring without a look at the deques.
  std::uint64_t batch_size_ = 0;  ///< Tasks taken since it last looked at the ring's tail,
  Clock::time_point looked_at_;   ///< which was then.
  const cpu_set_t* pinned_ = nullptr;
  cpu_set_t home_;  ///< Its cores before it was pinned.

  Clock::time_point now_;        ///< As of the last pause.
  Clock::time_point dry_since_;  ///< Unset until the first pause after a task.
  Clock::duration poll_interval_{};
  std::uint64_t caller_visits_ = 0;
  struct {
    unsigned device = 0;
    std::uint64_t head = 0, tail = 0;
    Clock::time_point until;
  } watched_;
};

}  // namespace plait::detail
