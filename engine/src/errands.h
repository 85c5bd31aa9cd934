#pragma once

// An errand is a call of `destroy_in_background` whose thread has not finished.

namespace plait::detail {

/// Waits for all but the caller's own, since a destructor may call `exit`.
void await_errands() noexcept;

/// For the child of a `fork`, which has none of the other threads.
void forget_errands() noexcept;

[[nodiscard]] bool is_on_errand() noexcept;

}  // namespace plait::detail
