#pragma once

// Checks of the engine's own invariants: at run time in the sanitizer builds, and of its locking by
// Clang's thread-safety analysis.

#include <cstdio>
#include <cstdlib>

#ifdef __clang__
#define PLAIT_LOCKING(...) __attribute__((__VA_ARGS__))
#else
#define PLAIT_LOCKING(...)
#endif
#define PLAIT_GUARDED_BY(lock) PLAIT_LOCKING(guarded_by(lock))
#define PLAIT_REQUIRES(...) PLAIT_LOCKING(requires_capability(__VA_ARGS__))
#define PLAIT_ACQUIRE(...) PLAIT_LOCKING(acquire_capability(__VA_ARGS__))
#define PLAIT_RELEASE(...) PLAIT_LOCKING(release_capability(__VA_ARGS__))
/// For what the analysis cannot follow: a guard's own code, a lambda that is called under its
/// maker's lock, and the handlers of a `fork`.
#define PLAIT_UNCHECKED PLAIT_LOCKING(no_thread_safety_analysis)

// Unlike `__FILE__`, the builtin leaves no path in the preprocessed text, which a cache compares.
#define PLAIT_ASSERT(condition)                   \
  (!::plait::detail::assertions_on || (condition) \
       ? void()                                   \
       : ::plait::detail::assertion_failed(#condition, __builtin_FILE(), __LINE__))

namespace plait::detail {

#ifdef PLAIT_SANITIZED
inline constexpr bool assertions_on = true;
#define PLAIT_FLATTEN  // With a sanitizer it would take minutes to compile.
#else
inline constexpr bool assertions_on = false;
#define PLAIT_FLATTEN [[gnu::flatten]]
#endif

[[noreturn]] inline void assertion_failed(const char* condition, const char* file, int line) {
  (void)std::fprintf(stderr, "plait: %s:%d: assertion failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace plait::detail
