// The names and descriptions of errors. These two functions work without `cuInit`.

#include <algorithm>
#include <array>

#include "call.h"

namespace stand_in {
namespace {

struct Wording {
  CUresult result;
  const char* name;
  const char* description;
};

#define PLAIT_WORDING(result, description) \
  Wording { result, #result, description }
constexpr std::array wordings = {
    PLAIT_WORDING(CUDA_SUCCESS, "all is well"),
    PLAIT_WORDING(CUDA_ERROR_INVALID_VALUE, "an argument is wrong"),
    PLAIT_WORDING(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    PLAIT_WORDING(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised in this process"),
    PLAIT_WORDING(CUDA_ERROR_DEINITIALIZED, "the driver is closing"),
    PLAIT_WORDING(CUDA_ERROR_NO_DEVICE, "there is no device"),
    PLAIT_WORDING(CUDA_ERROR_INVALID_DEVICE, "no device has that number"),
    PLAIT_WORDING(CUDA_ERROR_INVALID_IMAGE, "the image is not a fatbin"),
    PLAIT_WORDING(CUDA_ERROR_INVALID_CONTEXT, "the context is missing or wrong"),
    PLAIT_WORDING(CUDA_ERROR_NO_BINARY_FOR_GPU, "the image has no code for this device"),
    PLAIT_WORDING(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the image is too new for this driver"),
    PLAIT_WORDING(CUDA_ERROR_INVALID_HANDLE, "a handle is dead, or of another context"),
    PLAIT_WORDING(CUDA_ERROR_NOT_FOUND, "nothing has that name"),
    PLAIT_WORDING(CUDA_ERROR_NOT_READY, "the work is not done yet"),
    PLAIT_WORDING(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    PLAIT_WORDING(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs more than the device has"),
    PLAIT_WORDING(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    PLAIT_WORDING(CUDA_ERROR_NOT_SUPPORTED, "the stand-in cannot do that"),
    PLAIT_WORDING(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph is being captured"),
    PLAIT_WORDING(CUDA_ERROR_UNKNOWN, "something went wrong"),
};
#undef PLAIT_WORDING

CUresult look_up(CUresult result, const char* Wording::* part, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto* found = std::ranges::find(wordings, result, &Wording::result);
  *text = found == wordings.end() ? nullptr : found->*part;
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

extern "C" CUresult cuGetErrorName(CUresult error, const char** text) {
  return look_up(error, &Wording::name, text);
}

extern "C" CUresult cuGetErrorString(CUresult error, const char** text) {
  return look_up(error, &Wording::description, text);
}

}  // namespace stand_in
