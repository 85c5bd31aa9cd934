#pragma once

// What every driver function has in common.

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include "lock.h"

namespace stand_in {

/// Runs the body of a driver function under the lock, and returns the error that it throws, if any.
CUresult call(std::string_view function, const std::function<void()>& body);

struct Refusal {
  CUresult result;
};

/// For what the driver answers with an error.
inline void require(bool holds, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!holds) throw Refusal{otherwise};
}

/// Aborts if `happened`. For what the driver leaves undefined, or Plait promises never to do.
void forbid(bool happened, const char* what);

/// Starts a function that a real driver may hold up until queued work is done.
void may_block();

/// From now on other functions than `cuInit` work, though not in a forked child.
void mark_initialised();

/// Any driver function that this thread calls from now on is being called by a host function.
void mark_stream_thread();

/// Gives each object a handle that is never used again, so that a dead one is always noticed.
template <class Handle, class T>
class Handles {
 public:
  Handle add(T object) {
    last_handle += 16;
    const auto handle = reinterpret_cast<Handle>(last_handle);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, std::move(object));
    return handle;
  }
  T& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }
  void remove(Handle handle) { objects_.erase(handle); }

 private:
  std::map<Handle, T> objects_;
  static inline constinit std::uintptr_t last_handle = 0;
};

}  // namespace stand_in
