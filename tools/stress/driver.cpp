#include "driver.h"

#include <dlfcn.h>

#include <memory>
#include <utility>

#include "checks.h"
#include "plait/storage/cuda.h"

namespace plait::stress {
namespace {

template <class Function>
Function* find_in_driver(const char* symbol) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  require(library != nullptr, "the CUDA driver is not loaded");
  return reinterpret_cast<Function*>(dlsym(library, symbol));
}

}  // namespace

void call_on_stream(const Context& context, std::function<void()> work) {
  using Work = std::function<void()>;
  static auto* const launch =
      find_in_driver<int(void*, void (*)(void*), void*)>("cuLaunchHostFunc");
  const auto call_once = [](void* owned) { (*std::unique_ptr<Work>(static_cast<Work*>(owned)))(); };
  require(launch(context.stream(), call_once, new Work(std::move(work))) == 0,
          "the driver refused a host function");
}

void copy_on_stream(const Context& context, void* to, const void* from, std::size_t bytes) {
  static auto* const copy =
      find_in_driver<int(void*, const void*, std::size_t, void*)>("cuMemcpyDtoDAsync_v2");
  require(copy(to, from, bytes, context.stream()) == 0, "the driver refused a copy");
}

void seed_stand_in(std::uint64_t seed, int max_delay_us) {
  auto* const set = find_in_driver<void(std::uint64_t, int)>("stand_in_seed");
  if (set != nullptr) set(seed, max_delay_us);
}

std::size_t stand_in_bytes() {
  auto* const allocated = find_in_driver<std::size_t(int)>("stand_in_allocated");
  std::size_t bytes = 0;
  for (int device = -1; allocated != nullptr && device < cuda_device_count(); ++device) {
    bytes += allocated(device);
  }
  return bytes;
}

}  // namespace plait::stress
