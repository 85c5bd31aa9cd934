// A kernel of your own, y = a * x + y, ordered against transfers and operators by what it reads and
// writes.

#include <cuda_runtime.h>
#include <plait/plait.h>

#include <cstdio>
#include <stdexcept>

__global__ void saxpy_kernel(unsigned count, float a, const float* x, float* y) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

/// `x` and `y` are contiguous, equally long and on one device. It returns at once.
void saxpy(float a, const plait::Array& x, const plait::Array& y) {
  const auto launch = [=](plait::Context& context) {
    const auto count = static_cast<unsigned>(y.size());
    cudaLaunchConfig_t config = {};
    config.blockDim = 256;
    config.gridDim = (count + 255) / 256;
    config.stream = static_cast<cudaStream_t>(context.stream());
    const cudaError_t status = cudaLaunchKernelEx(
        &config, saxpy_kernel, count, a, x.data<const float>(context), y.data<float>(context));
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
  };
  y.engine().push({plait::reads(x), plait::writes(y)}, launch,
                  {.name = "saxpy", .device = y.device()});
}

int main() try {
  std::puts("saxpy: a CUDA kernel of your own runs in order with Plait's operators.");
  if (plait::cuda_device_count() == 0) {
    std::puts("  Skipped: this machine has no GPU that CUDA can use.");
    return 0;
  }
  constexpr int count = 10'000;
  const plait::Device gpu = plait::Device::cuda(0);

  const plait::Array x = plait::arange(count, plait::DType::float32).to(gpu);  // The copy stream.
  const plait::Array y = plait::ones({count}, plait::DType::float32, gpu);  // The compute stream.
  saxpy(2, x, y);

  int right = 0;
  float expected = 1;
  for (const float value : y.to_vector<float>()) {  // The only wait.
    right += value == expected ? 1 : 0;
    expected += 2;
  }
  std::printf("  %d of %d values are right.\n", right, count);
  return right == count ? 0 : 1;
} catch (const plait::Error& error) {
  std::fprintf(stderr, "saxpy: %s\n", error.what());
  return 1;
}
