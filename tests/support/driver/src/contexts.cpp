#include "contexts.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace stand_in {
namespace {

constinit int device_count = 0;
constinit std::array<Context, max_devices> contexts;

// Not a vector, which would be destroyed before the thread's last calls.
constinit thread_local std::array<std::uint8_t, 32> pushed = {};
constinit thread_local std::size_t pushed_count = 0;

CUcontext handle_of(Context& context) { return reinterpret_cast<CUcontext>(&context); }

}  // namespace

void require_device(int device) {
  require(device >= 0 && device < device_count, CUDA_ERROR_INVALID_DEVICE);
}

void Context::require_sound() {
  if (fault == CUDA_SUCCESS) return;
  Lock::acquire(this);  // Whoever hears of the fault knows that the device has stopped.
  throw Refusal{fault};
}

Context& current_context() {
  require(pushed_count != 0, CUDA_ERROR_INVALID_CONTEXT);
  return contexts[pushed[pushed_count - 1]];
}

extern "C" CUresult cuInit(unsigned flags) {
  return call(__func__, [&] {
    require(flags == 0);
    if (device_count != 0) return;
    const char* wanted = std::getenv("PLAIT_STAND_IN_DEVICES");  // NOLINT(concurrency-mt-unsafe)
    device_count = wanted == nullptr ? 2 : std::clamp(std::atoi(wanted), 0, max_devices);
    require(device_count != 0, CUDA_ERROR_NO_DEVICE);
    mark_initialised();
  });
}

extern "C" CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] {
    require(count != nullptr);
    *count = device_count;
  });
}

extern "C" CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    require(device != nullptr);
    require_device(ordinal);
    *device = ordinal;
  });
}

extern "C" CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, [&] {
    require(context != nullptr);
    require_device(device);
    contexts[device].device = device;
    *context = handle_of(contexts[device]);
  });
}

extern "C" CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, [&] {
    require(context != nullptr);
    const auto* found = std::ranges::find(contexts, context, handle_of);
    require(found != contexts.end(), CUDA_ERROR_INVALID_CONTEXT);
    forbid(pushed_count == pushed.size(), "contexts are being pushed and not popped");
    pushed[pushed_count++] = static_cast<std::uint8_t>(found->device);
  });
}

extern "C" CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(__func__, [&] {
    Context& popped = current_context();
    --pushed_count;
    if (context != nullptr) *context = handle_of(popped);
  });
}

extern "C" CUresult cuCtxGetCurrent(CUcontext* context) {
  return call(__func__, [&] {
    require(context != nullptr);
    *context = pushed_count == 0 ? nullptr : handle_of(current_context());
  });
}

}  // namespace stand_in
