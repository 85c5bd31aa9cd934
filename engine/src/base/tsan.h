#pragma once

// ThreadSanitizer's interface. Its symbols are weak, so they are null unless the program has it.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's names.
extern "C" {
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateThreadName(const char* file, int line, const char* name);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace plait::detail::tsan {

/// Whether the program has the sanitizer, which cannot see Plait's atomics and so must be told the
/// order. In Plait's own sanitized build it is told nothing, so that it checks those atomics.
[[nodiscard]] inline bool must_tell() noexcept {
#ifdef PLAIT_SANITIZED_THREAD
  return false;
#else
  return __builtin_expect(static_cast<long>(__tsan_acquire != nullptr), 0) != 0;
#endif
}

// Any address can stand for a *clock*. To acquire one is to come after all who have released it.
inline void acquire(const void* clock) noexcept {
  if (must_tell()) __tsan_acquire(const_cast<void*>(clock));
}
inline void release(const void* clock) noexcept {
  if (must_tell()) __tsan_release(const_cast<void*>(clock));
}

// The sanitizer sees the engine's calls of `malloc`, `free` and `memcpy`, but not its locks. To
// tell the check schedule of those would order all operations, so it ignores what they guard.
inline void begin_ignoring() noexcept {
  if (must_tell()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);  // This covers reads too.
}
inline void end_ignoring() noexcept {
  if (must_tell()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

/// Has the sanitizer ignore the destructors of the calling thread's pthread keys, unless this is
/// the main thread.
void ignore_end_of_thread() noexcept;

/// While it lives, the sanitizer ignores the calling thread's reads and writes.
struct Ignoring {
  Ignoring() noexcept { begin_ignoring(); }
  Ignoring(const Ignoring&) = delete;
  Ignoring& operator=(const Ignoring&) = delete;
  ~Ignoring() { end_ignoring(); }
};

}  // namespace plait::detail::tsan
