#pragma once

// Lets a .cu file compile as C++, so that the stand-in driver can run its kernels on the CPU. The
// threads of a grid run one after another: there is no shared memory, and there are no barriers.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <tuple>
#include <type_traits>

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
  unsigned x, y, z;
};

inline constinit thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

/// Changes the device addresses in a parameter to addresses that the CPU can use.
using Translate = std::function<void(std::span<std::byte>)>;
/// Runs every thread of one launch.
using Grid = std::function<void(dim3 blocks, dim3 threads)>;
/// Copies the parameters of a launch.
using Kernel = std::function<Grid(void** parameters, const Translate&)>;

void register_kernel(const char* name, Kernel kernel);

/// `cuLaunchKernel` without a module, which is how the runtime launches.
int launch(const Kernel& kernel, dim3 blocks, dim3 threads, std::size_t shared_bytes, void* stream,
           void** parameters);

template <class P>
P copy_parameter(const void* source, const Translate& translate) {
  static_assert(std::is_trivially_copyable_v<P>);
  P copy = *static_cast<const P*>(source);
  translate(std::as_writable_bytes(std::span(&copy, 1)));
  return copy;
}

/// Goes backwards, which shows up a kernel that counts on an order.
void for_each_index(dim3& index, dim3 extent, const auto& visit) {
  for (unsigned z = extent.z; z-- != 0;) {
    for (unsigned y = extent.y; y-- != 0;) {
      for (unsigned x = extent.x; x-- != 0;) {
        index = {x, y, z};
        visit();
      }
    }
  }
}

template <class... P>
Kernel wrap(void (*kernel)(P...)) {
  static_assert((sizeof(P) + ... + 0) <= 4096, "older devices take 4 KiB of parameters");
  return [kernel](void** parameters, const Translate& translate) -> Grid {
    if (sizeof...(P) != 0 && parameters == nullptr) return nullptr;
    return [kernel, copies = std::tuple<P...>{copy_parameter<P>(*parameters++, translate)...}](
               dim3 blocks, dim3 threads) {
      gridDim = blocks;
      blockDim = threads;
      for_each_index(blockIdx, blocks, [&] {
        for_each_index(threadIdx, threads, [&] { std::apply(kernel, copies); });
      });
    };
  };
}

/// Gives `cuModuleGetFunction` the code for a name. Its parameters must have no padding, in which
/// stray bytes could pass for an address. Returns true, to initialise a constant with.
template <class... P>
bool add_kernel(const char* name, void (*kernel)(P...)) {
  register_kernel(name, wrap(kernel));
  return true;
}

}  // namespace stand_in
