// What capturing a graph in global mode forbids. It captures no work.

#include "capture.h"

#include <algorithm>
#include <array>

#include "streams.h"

namespace stand_in {
namespace {

constinit CUstream captured = nullptr;
constinit bool capturing = false;
constinit bool spoiled = false;
constinit thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

constexpr auto unsafe = std::to_array<std::string_view>(
    {"cuEventQuery", "cuEventSynchronize", "cuMemAlloc", "cuMemFree", "cuMemFreeHost",
     "cuMemHostAlloc", "cuMemcpyDtoH", "cuModuleLoadData", "cuStreamQuery", "cuStreamSynchronize"});

}  // namespace

void guard_capture(std::string_view function) {
  if (!capturing) return;
  const bool forbidden =
      function == "cuCtxSynchronize" ||
      (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && std::ranges::count(unsafe, function) != 0);
  spoiled = spoiled || forbidden;
  require(!forbidden, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

bool is_captured(CUstream stream) { return capturing && stream == captured; }

extern "C" CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call(__func__, [&] {
    find_stream(stream);
    *status = is_captured(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

extern "C" CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, [&] {
    require(mode != nullptr);
    std::swap(*mode, thread_mode);
  });
}

extern "C" CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return call(__func__, [&] {
    find_stream(stream);
    require(!capturing && mode == CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_NOT_SUPPORTED);
    capturing = true;
    captured = stream;
  });
}

extern "C" CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call(__func__, [&] {
    find_stream(stream);
    require(std::exchange(capturing, false) && graph != nullptr);
    *graph = nullptr;
    require(!std::exchange(spoiled, false), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

}  // namespace stand_in
