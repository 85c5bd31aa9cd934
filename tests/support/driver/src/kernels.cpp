// Plait's own kernels, compiled for the CPU.

#include "device_code.h"
// After device_code.h, which it needs.
#include "cuda/kernels.cu"

namespace plait::detail::cuda {
namespace {

#define PLAIT_ROW(name, ...) stand_in::add_kernel("plait_" #name, plait_##name),
[[maybe_unused]] const bool added[] = {PLAIT_CUDA_KERNELS(PLAIT_ROW)
                                           PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)};
#undef PLAIT_ROW

}  // namespace
}  // namespace plait::detail::cuda
