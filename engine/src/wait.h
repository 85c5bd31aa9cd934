#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core.h"

namespace plait::detail {

/// One thread waiting for some operations. It needs no record of its own: it watches theirs.
class Wait {
 public:
  /// Throws `Error`, starting with `caller`, where waits are forbidden.
  Wait(Core& core, std::string_view caller, std::optional<Clock::time_point> deadline = {});
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  // These need the order lock.
  /// Adds what an operation that used `var` in this mode would come after.
  void add(const Variable& var, Mode mode);
  /// Lists the wait with the engine. Throws `Error` if it could never end.
  void begin();

  /// Returns false at the deadline.
  bool finish();

  /// Waits for the operations whose origin is below `barrier`, however many they push.
  void finish_all(std::uint64_t barrier);

  [[nodiscard]] bool timed() const noexcept { return deadline_.has_value(); }

  // Fixed while the wait is listed.
  const std::uint64_t thread = thread_number();
  const Operation* const body;  ///< The operation that waits, if one does.
  std::vector<Ref> targets;
  const Variable* subject = nullptr;  ///< For the watchdog to name.

 private:
  [[nodiscard]] bool worth_spinning(bool seated, Clock::duration dry) const noexcept;
  void add(Ref ref);
  void unlist() noexcept;
  [[nodiscard]] bool done() noexcept;
  [[nodiscard]] bool depends_on(const Operation& op) noexcept;
  [[nodiscard]] bool needs(std::uint64_t seq) noexcept;
  [[nodiscard]] Operation* take_own(Cursor& cursor, bool& others) noexcept;
  void help() noexcept;
  void bark();

  Core& core_;
  std::string_view caller_;
  std::optional<Clock::time_point> deadline_;
  std::optional<Clock::time_point> started_;
  std::optional<Pause> pause_;
  bool listed_ = false;
  bool barked_ = false;
  std::size_t left_ = 0;  ///< The targets from here on have ended.
  std::uint64_t barrier_ = 0;
  std::vector<std::uint64_t> needed_;  ///< Sorted numbers of all that the targets depend on.
};

/// Throws the `OpError` of `failure`, if not null, which then counts as reported.
void report(Core& core, const FailurePtr& failure);

}  // namespace plait::detail
