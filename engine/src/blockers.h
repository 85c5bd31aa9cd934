#pragma once

// Who waits for whom. All but the last need the order lock, under which no record is reused.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core.h"

namespace plait::detail {

/// A pending operation that stands in the way of something.
struct Blocker {
  static constexpr std::size_t none = SIZE_MAX;
  Operation* op;
  std::uint64_t seq;
  std::size_t blocks;    ///< The index of one that waits for it, or `none` for a target.
  bool blocked = false;  ///< Whether it waits for another in turn.
};

/// The pending `targets` and all that they wait for, nearest first: through access lists, turns at
/// commuting variables, graphs, and the untimed waits of blocking bodies and lease holders.
[[nodiscard]] std::vector<Blocker> find_blockers(Core& core, std::span<const Ref> targets);

/// Throws `Error` if `wait` depends on its own operation or, unless it is timed, its own lease.
void refuse_deadlock(Core& core, const Wait& wait, std::string_view caller);

/// Whether `op` can get on without an outside act or the end of another operation.
[[nodiscard]] bool is_active(const Core& core, const Operation& op) noexcept;

/// Says in words what the pending `targets` are waiting for.
[[nodiscard]] std::string explain(Core& core, std::span<const Ref> targets);

/// Prints that for `PLAIT_WATCHDOG`.
void warn_of_long_wait(Core& core, std::string_view caller, std::span<const Ref> targets);

}  // namespace plait::detail
