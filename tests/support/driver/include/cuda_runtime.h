#pragma once

// Enough of the CUDA runtime to launch a kernel, for a .cu file that is compiled as C++ and linked
// to the stand-in driver.

#include <cuda.h>

#include <array>
#include <cstddef>
#include <type_traits>

#include "device_code.h"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
using cudaStream_t = CUstream;
using cudaError_t = CUresult;
inline constexpr cudaError_t cudaSuccess = CUDA_SUCCESS;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  std::size_t dynamicSmemBytes = 0;
  cudaStream_t stream = nullptr;
};

inline const char* cudaGetErrorString(cudaError_t error) {
  const char* text = nullptr;
  return cuGetErrorString(error, &text) == CUDA_SUCCESS ? text : "an unknown error";
}

template <class... P>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(P...),
                               std::type_identity_t<P>... arguments) {
  std::array<void*, sizeof...(P)> parameters = {static_cast<void*>(&arguments)...};
  return static_cast<cudaError_t>(stand_in::launch(stand_in::wrap(kernel), config->gridDim,
                                                   config->blockDim, config->dynamicSmemBytes,
                                                   config->stream, parameters.data()));
}
// NOLINTEND(readability-identifier-naming)
