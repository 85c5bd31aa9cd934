#include "cuda/module.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "plait/ops/detail/message.h"
#include "plait/storage/budget.h"
#include "plait/storage/detail/driver.h"
#include "portable/dtypes.h"

namespace plait::detail::cuda {

/// From image.cpp. Null if the build had no nvcc.
const void* kernel_image() noexcept;

namespace {

// The kernels on one device. They stay loaded for good.
class Module {
 public:
  Handle find(const char* name) {
    const std::lock_guard lock(mutex_);
    Handle& kernel = kernels_[name];
    if (module_ == nullptr) load();
    if (kernel == nullptr) {
      driver().find_kernel(&kernel, module_, (std::string("plait_") + name).c_str());
    }
    return kernel;
  }

 private:
  void load() {
    try {
      driver().load_module(&module_, kernel_image());
    } catch (const MemoryError&) {
      throw;
    } catch (const Error& error) {
      throw Error(std::string(error.what()) +
                  "; to run Plait's kernels here, update the NVIDIA driver, or build Plait with an "
                  "nvcc no newer than the driver and this GPU in PLAIT_CUDA_ARCHITECTURES");
    }
  }

  std::mutex mutex_;
  Handle module_ = nullptr;
  std::map<std::string_view, Handle> kernels_;
};

}  // namespace

void require_kernels(const char* caller) {
  if (kernel_image() == nullptr) {
    fail<Error>(caller, "Plait was built without nvcc, and so has no CUDA kernels; only a ",
                "contiguous array can be copied to the host, with .to(cpu)");
  }
}

void queue_kernel(const Context& context, const char* name, std::int64_t count, void* task) {
  static auto* const modules = new std::array<Module, Device::max_cudas>;  // For work at exit too.
  if (count == 0) return;
  const std::int64_t threads = std::min<std::int64_t>(count, 256);
  const std::int64_t blocks = std::min<std::int64_t>(ceil_div(count, threads), 1 << 16);
  driver().launch_kernel(modules->at(context.device().index()).find(name),
                         static_cast<unsigned>(blocks), 1, 1, static_cast<unsigned>(threads), 1, 1,
                         0, context.stream(), &task, nullptr);
}

}  // namespace plait::detail::cuda
