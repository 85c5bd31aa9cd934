#include "base/tsan.h"
#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/recycler.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's name.
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);

bool plait::detail::sanitized() noexcept {
  return __asan_address_is_poisoned != nullptr || tsan::must_tell();
}

void plait::detail::call_unobserved(FunctionRef<void()> work) {
  const tsan::Ignoring ignoring;
  work();
}
