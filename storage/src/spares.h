#pragma once

// A *spare* is a small buffer that the program has dropped, and that `recycle` has kept with its
// variable. To make and release a variable takes longer than a small operator's own work.

#include <cstddef>

#include "plait/storage/buffer.h"

namespace plait::detail {

/// One of the calling thread's spares, as a new buffer of this size. Empty if none will do.
[[nodiscard]] Buffer take_spare(std::size_t size, Placement where);

/// Releases the calling thread's spares.
void drop_spares() noexcept;

}  // namespace plait::detail
