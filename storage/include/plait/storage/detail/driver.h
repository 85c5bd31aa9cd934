#pragma once

// The CUDA driver, loaded on first use. It is not part of the supported interface.
//
// The functions are declared here so that a build needs no CUDA header. A test compares them with
// the toolkit's.

#include <cstddef>
#include <cstdint>

#include "plait/engine/detail/stream.h"
#include "plait/engine/device.h"
#include "plait/engine/function_ref.h"

namespace plait::detail::cuda {

/// A context, a stream, an event, a module or a kernel.
using Handle = void*;

// ROW(our name, the driver's symbol, parameters...)
#define PLAIT_DRIVER_CALLS(ROW)                                                                \
  ROW(init, cuInit, unsigned)                                                                  \
  ROW(error_name, cuGetErrorName, int, const char**)                                           \
  ROW(error_text, cuGetErrorString, int, const char**)                                         \
  ROW(count_devices, cuDeviceGetCount, int*)                                                   \
  ROW(get_device, cuDeviceGet, int*, int)                                                      \
  ROW(total_memory, cuDeviceTotalMem_v2, std::size_t*, int)                                    \
  ROW(retain_context, cuDevicePrimaryCtxRetain, Handle*, int)                                  \
  ROW(push_context, cuCtxPushCurrent_v2, Handle)                                               \
  ROW(pop_context, cuCtxPopCurrent_v2, Handle*)                                                \
  ROW(synchronize_context, cuCtxSynchronize, )                                                 \
  ROW(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                          \
  ROW(create_stream, cuStreamCreate, Handle*, unsigned)                                        \
  ROW(destroy_stream, cuStreamDestroy_v2, Handle)                                              \
  ROW(follow_event, cuStreamWaitEvent, Handle, Handle, unsigned)                               \
  ROW(synchronize_stream, cuStreamSynchronize, Handle)                                         \
  ROW(is_capturing, cuStreamIsCapturing, Handle, int*)                                         \
  ROW(create_event, cuEventCreate, Handle*, unsigned)                                          \
  ROW(destroy_event, cuEventDestroy_v2, Handle)                                                \
  ROW(record_event, cuEventRecord, Handle, Handle)                                             \
  ROW(query_event, cuEventQuery, Handle)                                                       \
  ROW(synchronize_event, cuEventSynchronize, Handle)                                           \
  ROW(allocate, cuMemAlloc_v2, std::byte**, std::size_t)                                       \
  ROW(free, cuMemFree_v2, std::byte*)                                                          \
  ROW(allocate_pinned, cuMemHostAlloc, std::byte**, std::size_t, unsigned)                     \
  ROW(free_pinned, cuMemFreeHost, std::byte*)                                                  \
  ROW(upload, cuMemcpyHtoDAsync_v2, std::byte*, const std::byte*, std::size_t, Handle)         \
  ROW(download, cuMemcpyDtoHAsync_v2, std::byte*, const std::byte*, std::size_t, Handle)       \
  ROW(load_module, cuModuleLoadData, Handle*, const void*)                                     \
  ROW(find_kernel, cuModuleGetFunction, Handle*, Handle, const char*)                          \
  ROW(launch_kernel, cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, unsigned, Handle, void**, void**)

inline constexpr int out_of_memory = 2, not_ready = 600, capture_implicit = 906;
inline constexpr int capture_relaxed = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_blocking_sync = 1, event_disable_timing = 2;
inline constexpr unsigned pinned_portable = 1, pinned_device_map = 2;
inline constexpr std::intptr_t legacy_stream = 1, per_thread_stream = 2;

/// Throws `MemoryError` or `Error`, with the driver's message.
[[noreturn]] void throw_error(const char* symbol, int status);

template <class... Parameters>
struct Call {
  void operator()(Parameters... arguments) const {
    if (const int status = unchecked(arguments...); status != 0) throw_error(symbol, status);
  }

  const char* symbol;
  int (*unchecked)(Parameters...) = nullptr;
};

struct Driver {
#define PLAIT_ROW(name, symbol, ...) Call<__VA_ARGS__> name = {#symbol};
  PLAIT_DRIVER_CALLS(PLAIT_ROW)
#undef PLAIT_ROW
};

/// Throws `Error`, with the reason, unless the device is there.
void require(Device device);

/// For a thread that has a device's context, as in `with_context` or a body on that device.
[[nodiscard]] const Driver& driver() noexcept;

/// Calls `work` with the device's primary context current, and then puts back the thread's own.
/// Meanwhile the thread's calls neither fail nor do harm because another is capturing a graph.
void with_context(Device device, FunctionRef<void()> work);
/// Calls `with_context` for a destructor. A failure means that the device is lost, and what it held
/// with it.
void clean_up(Device device, FunctionRef<void()> work) noexcept;

/// Has `prepare` called, with the device's context current, before any stream of Plait's opens
/// there.
void set_device_preparation(void (*prepare)(Device) noexcept) noexcept;

/// A stream that waits for no other, for copies whose source is ready. Any thread may use it.
[[nodiscard]] Handle reading_stream(Device device);

/// The bytes of memory that the device has.
[[nodiscard]] std::size_t capacity_of(Device device);

class Marker final : public StreamEvent {
 public:
  explicit Marker(Device device);
  ~Marker() override;

  void record(Handle stream);
  /// Records the event, unless a graph is being captured on the stream: an event in a graph can
  /// never be queried.
  void record_foreign(Handle stream);
  /// Has later work on `stream`, whose context must be current, wait for it.
  void lead(Handle stream) { driver().follow_event(stream, event_, 0); }
  void synchronize() override;
  /// False while the device is still on its way there. Throws if the driver cannot say.
  [[nodiscard]] bool passed();

 private:
  Device device_;
  Handle event_ = nullptr;
};

}  // namespace plait::detail::cuda
