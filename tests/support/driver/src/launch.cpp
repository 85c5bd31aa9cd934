// Modules and launches.

#include <cstring>
#include <string>

#include "device_code.h"
#include "memory.h"
#include "streams.h"

namespace stand_in {
namespace {

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t body_size;
};

struct Module {
  Context* context;
  std::map<std::string, CUfunction> functions = {};
};

struct Function {
  Context* context;
  const Kernel* kernel;
};

using Kernels = std::map<std::string, Kernel>;
using Modules = Handles<CUmodule, Module>;
using Functions = Handles<CUfunction, Function>;

bool fits(dim3 extent, dim3 limit) {
  return extent.x - 1 < limit.x && extent.y - 1 < limit.y && extent.z - 1 < limit.z;
}

void add_launch(const Kernel& kernel, dim3 blocks, dim3 threads, std::size_t shared_bytes,
                CUstream handle, void** parameters) {
  Stream& stream = find_stream(handle);
  require(&stream.context() == &current_context(), CUDA_ERROR_INVALID_HANDLE);
  require(fits(blocks, {0x7fffffff, 65535, 65535}) && fits(threads, {1024, 1024, 64}) &&
          threads.x * threads.y * threads.z <= 1024);
  require(shared_bytes == 0, CUDA_ERROR_NOT_SUPPORTED);
  Task task;
  Grid grid = kernel(parameters, [&](std::span<std::byte> parameter) {
    translate(parameter, stream.context(), task);
  });
  require(grid != nullptr);
  task.work = [grid = std::move(grid), blocks, threads] { grid(blocks, threads); };
  stream.add(std::move(task));
}

}  // namespace

void register_kernel(const char* name, Kernel kernel) {
  const Lock lock;
  the<Kernels>()[name] = std::move(kernel);
}

int launch(const Kernel& kernel, dim3 blocks, dim3 threads, std::size_t shared_bytes, void* stream,
           void** parameters) {
  return call("cuLaunchKernel", [&] {
    add_launch(kernel, blocks, threads, shared_bytes, static_cast<CUstream>(stream), parameters);
  });
}

extern "C" CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return call(__func__, [&] {
    Context& context = current_context();
    context.require_sound();
    require(module != nullptr && image != nullptr);
    forbid(reinterpret_cast<std::uintptr_t>(image) % alignof(FatbinHeader) != 0,
           "the image is not aligned to 8 bytes");
    FatbinHeader header = {};
    std::memcpy(&header, image, sizeof header);
    require(header.magic == 0xba55ed50 && header.version == 1 &&
                header.header_size == sizeof header && header.body_size != 0 &&
                header.body_size < 1U << 30U,
            CUDA_ERROR_INVALID_IMAGE);
    *module = the<Modules>().add({&context});
  });
}

extern "C" CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return call(__func__, [&] {
    Module& found = the<Modules>()[module];
    require(found.context == &current_context(), CUDA_ERROR_INVALID_CONTEXT);
    found.context->require_sound();
    require(function != nullptr && name != nullptr);
    CUfunction& known = found.functions[name];
    if (known == nullptr) {
      require(the<Kernels>().contains(name), CUDA_ERROR_NOT_FOUND);
      known = the<Functions>().add({found.context, &the<Kernels>()[name]});
    }
    *function = known;
  });
}

extern "C" CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                                   unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                                   unsigned threads_z, unsigned shared_bytes, CUstream stream,
                                   void** parameters, void** extra) {
  return call(__func__, [&] {
    const Function& found = the<Functions>()[function];
    require(found.context == &current_context(), CUDA_ERROR_INVALID_HANDLE);
    require(extra == nullptr, parameters ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_SUPPORTED);
    add_launch(*found.kernel, {blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z},
               shared_bytes, stream, parameters);
  });
}

}  // namespace stand_in
