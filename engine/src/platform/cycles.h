#pragma once

#include <cstdint>

#include "base/spin.h"

namespace plait::detail {

/// A count that rises steadily, at some rate, and is cheaper to read than the clock.
[[nodiscard]] inline std::uint64_t cycle_count() noexcept {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return static_cast<std::uint64_t>(Clock::now().time_since_epoch().count());
#endif
}

}  // namespace plait::detail
