#pragma once

#include <cstdint>
#include <span>

#include "portable/uniform.h"

namespace plait::detail {

/// Fills `words`, a whole number of blocks, with Philox4x32-10 of the counters from `first_block`.
void philox(std::uint64_t seed, std::uint64_t first_block, std::span<std::uint32_t> words);

}  // namespace plait::detail
