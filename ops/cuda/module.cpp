#include "cuda/module.h"

#include <algorithm>
#include <array>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "cuda/params.h"
#include "plait/engine/detail/extension.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/table.h"
#include "plait/storage/budget.h"
#include "plait/storage/detail/driver.h"
#include "portable/dtypes.h"

namespace plait::detail::cuda {

/// From image.cpp. Null if the build had no nvcc.
const void* kernel_image() noexcept;

namespace {

#define PLAIT_ROW(name, ...) #name,
constexpr std::array kernel_names = {PLAIT_CUDA_KERNELS(PLAIT_ROW)
                                         PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)};
#undef PLAIT_ROW

// The kernels on one device. They stay loaded for good.
class Module {
 public:
  static Module& of(Device device) {
    // For work at exit too.
    static auto* const modules =
        make_singleton([] { return new std::array<Module, Device::max_cudas>; });
    return modules->at(device.index());
  }

  /// The driver loads a kernel when it is first looked up, and may wait for the whole device to do
  /// so. So all are looked up before Plait has any work there. An error is kept for `find`.
  void prepare() noexcept {
    const std::lock_guard lock(mutex_);
    try {
      load();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  Handle find(const char* name) {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    load();
    return kernels_.at(name);
  }

 private:
  void load() {
    if (module_ == nullptr) load_image();
    for (const char* name : std::span(kernel_names).subspan(kernels_.size())) {
      Handle kernel = nullptr;
      driver().find_kernel(&kernel, module_, (std::string("plait_") + name).c_str());
      kernels_.emplace(name, kernel);
    }
  }

  void load_image() {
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
  std::exception_ptr failure_;
};

[[maybe_unused]] const bool preparation_set = [] {
  if (kernel_image() == nullptr) return false;
  set_device_preparation([](Device device) noexcept { Module::of(device).prepare(); });
  return true;
}();

}  // namespace

void require_kernels(const char* caller) {
  if (kernel_image() == nullptr) {
    fail<Error>(caller, "Plait was built without nvcc, and so has no CUDA kernels; only a ",
                "contiguous array can be copied to the host, with .to(cpu)");
  }
}

void queue_kernel(const Context& context, const char* name, std::int64_t count, void* params) {
  if (count == 0) return;
  const std::int64_t threads = std::min<std::int64_t>(count, 256);
  const std::int64_t blocks = std::min<std::int64_t>(ceil_div(count, threads), 1 << 16);
  driver().launch_kernel(Module::of(context.device()).find(name), static_cast<unsigned>(blocks), 1,
                         1, static_cast<unsigned>(threads), 1, 1, 0, context.stream(), &params,
                         nullptr);
}

}  // namespace plait::detail::cuda
