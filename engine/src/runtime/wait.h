#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/gil.h"
#include "runtime/runtime.h"

namespace plait::detail {

/// One thread waiting for some operations. It needs no record of its own: it watches theirs, and
/// meanwhile runs what they depend on.
class Wait final : private WaitPredicate {
 public:
  /// Throws `Error`, starting with `caller`, where waits are forbidden. The watchdog names
  /// `subject`.
  Wait(Runtime& runtime, std::string_view caller, std::optional<Clock::time_point> deadline = {},
       const Variable* subject = nullptr);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  /// Begins to wait for the turn of some accesses, or only for those operations in their way that
  /// `count`. Throws `Error` if the wait could never end.
  void begin(OrderLock& lock, AccessList accesses,
             const FunctionRef<bool(OpRef)>* count = nullptr) PLAIT_ORDERED;
  /// Returns false at the deadline, or if it should `give_up`, which it asks after each sleep.
  bool finish(const FunctionRef<bool()>* give_up = nullptr);

  /// Waits for all earlier operations and all that they push. It throws none of their failures, and
  /// returns false at the deadline.
  static bool for_all(Runtime& runtime, std::optional<Clock::time_point> deadline);
  /// Waits until `scope` is under its limit. Before each sleep it calls `check`, which may throw,
  /// if this thread could be in the way itself.
  static void for_limit(Runtime& runtime, ScopeState& scope, FunctionRef<void()> check);
  /// Closes the deferred work that conflicts, and runs it if it may. It waits for nothing else.
  static void catch_up(Runtime& runtime, AccessList accesses);

 private:
  std::span<const Candidate> prepare(std::size_t most) noexcept override;
  bool wants(const Job& job) noexcept override;
  bool selective() const noexcept override { return barrier_ == 0; }
  bool reached(bool idle) noexcept override;

  void list(const OrderLock& lock) PLAIT_ORDERED;
  void add_candidate(Operation& op);
  [[nodiscard]] bool done() noexcept;
  [[nodiscard]] Operation** place_for_taken() noexcept;
  void run_taken() noexcept;
  void help() noexcept;
  bool poll() const noexcept;  // NOLINT(modernize-use-nodiscard): it is called for its effect.
  void expedite() noexcept;
  void require_thread();
  bool sleep_once(Clock::duration at_most);
  bool sleep(const FunctionRef<bool()>* give_up = nullptr);

  Runtime& runtime_;
  std::string_view caller_;
  const Variable* subject_ = nullptr;
  Waiter waiter_;
  std::optional<Clock::time_point> deadline_;
  std::optional<Clock::time_point> report_at_;  ///< For the watchdog.
  std::optional<ScopedGilRelease> gil_;
  bool listed_ = false;
  bool expired_ = false;  ///< The deadline had passed when it began, and it would have to wait.
  std::size_t left_ = 0;  ///< The targets from here on have ended.
  std::uint64_t barrier_ = 0;  ///< If not 0, it waits for all whose origin is below this.
  bool prepared_ = false;
  bool awaits_brief_ = false;   ///< Its last target is a brief built-in operation.
  Operation* taken_ = nullptr;  ///< Deferred work that it has closed, and no executor has.
  /// Set while an interpreter's thread helps.
  std::optional<Clock::time_point> helps_until_;
  std::vector<Candidate> needed_;  ///< The nearest of what the targets depend on, oldest first.
  Candidate only_ = {};            ///< In place of `needed_`, if there is just one.
};

/// The pending operations of `scope`.
[[nodiscard]] std::vector<OpRef> members_of(Runtime& runtime, const ScopeState& scope);

/// The end of a timeout.
[[nodiscard]] Clock::time_point deadline_after(double seconds) noexcept;

/// Waits for the turn of an access, without taking it. Returns false at the deadline, or if it
/// should `give_up`.
bool wait_until(Runtime& runtime, const Access& access, std::string_view caller,
                std::optional<Clock::time_point> deadline,
                const FunctionRef<bool()>* give_up = nullptr);

/// Waits for the caller's own turn at the variables, and throws the failure of an input. The lease
/// is empty if the engine has ended.
Lease acquire(Runtime& runtime, AccessList accesses, std::string_view caller,
              std::source_location site);

/// Throws the `OpError` of `failure`, if not null, which then counts as reported.
void report(Runtime& runtime, const FailurePtr& failure);

/// Prints what `targets` are waiting for, for `PLAIT_WATCHDOG`.
void report_stall(Runtime& runtime, std::string_view caller, std::span<const OpRef> targets,
                  const Variable* subject = nullptr) noexcept;

}  // namespace plait::detail
