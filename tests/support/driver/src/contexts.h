#pragma once

// Devices, each with its primary context, and each thread's stack of current contexts.

#include "call.h"

namespace stand_in {

inline constexpr int max_devices = 16;

struct Context {
  int device = 0;
  CUresult fault = CUDA_SUCCESS;

  /// Refuses the call once the device has had a fault.
  void require_sound();
};

void require_device(int device);

/// Refuses the call if the thread has no current context. It may have had a fault.
Context& current_context();

}  // namespace stand_in
