#pragma once

// An errand is the thread of a call of `destroy_in_background`.

namespace plait::detail {

/// For exit. Waits for the errands begun so far and those that they begin, so another thread cannot
/// keep it waiting.
void await_errands() noexcept;

/// Nobody waits for the calling thread's errand any more, if it has one.
void leave_errand() noexcept;

/// For the child of a `fork`, which has none of the other threads.
void forget_errands() noexcept;

}  // namespace plait::detail
