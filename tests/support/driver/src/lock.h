#pragma once

// One lock guards the whole driver. If ThreadSanitizer saw it, it would order every thread after
// every other and hide the callers' races. So the sanitizer sees nothing that happens under the
// lock, and is told of just those orderings that a driver promises.

#include <condition_variable>
#include <mutex>

// These are null unless the process has ThreadSanitizer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);  // Reads too.
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

class Lock {
 public:
  Lock() { enter(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { leave(); }

  // The rest is for the thread that holds the lock.

  static void wait(std::condition_variable& change, const auto& is_over) {
    std::unique_lock held(mutex, std::adopt_lock);
    change.wait(held, is_over);
    held.release();
  }

  /// Calls `work` without the lock, and in the sanitizer's sight.
  static void outside(const auto& work) {
    leave();
    work();
    enter();
  }

  /// What this thread has done so far happens before whatever follows an `acquire` of `object`.
  static void release(void* object) { tell(__tsan_release, object); }
  static void acquire(void* object) { tell(__tsan_acquire, object); }

 private:
  static void enter() {
    if (__tsan_acquire != nullptr) {
      AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
      AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    }
    mutex.lock();
  }

  static void leave() {
    mutex.unlock();
    if (__tsan_acquire != nullptr) {
      AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
      AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
    }
  }

  static void tell(void (*ordering)(void*), void* object) {
    if (ordering == nullptr) return;
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
    ordering(object);
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  }

  static inline constinit std::mutex mutex;
};

/// The one `T`, for the holder of the lock. It is never destroyed, as calls come during exit.
template <class T>
T& the() {
  static constinit T* instance = nullptr;
  if (instance == nullptr) instance = new T;
  return *instance;
}

}  // namespace stand_in
