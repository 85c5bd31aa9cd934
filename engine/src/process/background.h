#pragma once

// Background destructors: the calls of `destroy_in_background`, each on a thread of its own.

namespace plait::detail {

/// For exit. Waits for those begun so far and those that they begin, so another thread cannot
/// keep it waiting.
void await_background() noexcept;

/// Nobody waits for the calling thread any more, if it is one of them.
void leave_background() noexcept;

/// For the child of a `fork`, which has none of the other threads.
void forget_background() noexcept;

}  // namespace plait::detail
