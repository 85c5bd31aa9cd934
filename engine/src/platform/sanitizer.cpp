#include "plait/engine/detail/recycler.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's name.
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);

bool plait::detail::address_sanitized() noexcept { return __asan_address_is_poisoned != nullptr; }
