#pragma once

// The counts behind the budget. A byte is charged while it is reserved, live or imported.

#include <cstddef>

#include "plait/engine.h"

namespace plait::detail {

/// Up to this many bytes are allocated at once, with their bookkeeping.
inline constexpr std::size_t small_size = 1024;

/// Throws `MemoryError` if one request of `size` bytes can never fit.
void require_within_limit(std::size_t size);

/// Holds this thread back, with `hold_back`, until `size` more bytes fit in the budget.
void wait_for_budget(Engine& engine, std::size_t size);

void add_live(std::size_t size) noexcept;
void remove_live(std::size_t size) noexcept;
void add_reserved(std::size_t size) noexcept;
void remove_reserved(std::size_t size) noexcept;
void add_imported(std::size_t size) noexcept;
void remove_imported(std::size_t size) noexcept;

}  // namespace plait::detail
