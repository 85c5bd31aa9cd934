#include "plait/storage/detail/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <sstream>
#include <string>

#include "plait/engine/detail/extension.h"
#include "plait/storage/budget.h"
#include "plait/storage/cuda.h"

namespace plait {
namespace detail::cuda {
namespace {

constinit Driver calls;
constinit std::atomic<bool> forked = false;

template <class... Parameters>
void bind(void* library, Call<Parameters...>& call) {
  call.unchecked = reinterpret_cast<int (*)(Parameters...)>(dlsym(library, call.symbol));
  if (call.unchecked == nullptr) {
    throw Error(std::string("the CUDA driver is too old to have ") + call.symbol);
  }
}

// Returns the number of devices.
int load_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
    throw Error(std::string("the CUDA driver cannot be loaded (") + dlerror() + ')');
  }
#define PLAIT_ROW(name, ...) bind(library, calls.name);
  PLAIT_DRIVER_CALLS(PLAIT_ROW)
#undef PLAIT_ROW
  calls.init(0);
  // Registered after the driver's own handlers, so it runs before them.
  if (std::atexit(drain_at_exit) != 0) throw std::bad_alloc();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  int count = 0;
  calls.count_devices(&count);
  return std::min(count, Device::max_cudas);
}

struct Machine {
  Machine() {
    try {
      count = load_driver();
      why_no_more = "the CUDA driver shows " + std::to_string(count) + ", numbered from 0";
    } catch (const Error& error) {
      why_no_more = error.what();
    }
  }

  int count = 0;
  std::string why_no_more;
  std::array<std::atomic<Handle>, Device::max_cudas> contexts = {};
  std::array<std::atomic<Handle>, Device::max_cudas> reading_streams = {};
};

// Never destroyed, since buffers may outlive every static.
Machine& machine() {
  static auto* const instance = make_singleton([] { return new Machine; });
  return *instance;
}

int ordinal_of(Device device) {
  int ordinal = 0;
  calls.get_device(&ordinal, device.index());
  return ordinal;
}

// The primary context is the one that the CUDA runtime uses, and so PyTorch. It is never released.
Handle context_of(Device device) {
  require(device);
  std::atomic<Handle>& kept = machine().contexts.at(static_cast<std::size_t>(device.index()));
  Handle context = kept.load();
  if (context == nullptr) {
    calls.retain_context(&context, ordinal_of(device));
    kept = context;
  }
  return context;
}

}  // namespace

void throw_error(const char* symbol, int status) {
  const char* name = nullptr;
  const char* text = nullptr;
  std::string message = symbol + std::string(" failed: ");
  if (calls.error_name.unchecked(status, &name) == 0 &&
      calls.error_text.unchecked(status, &text) == 0) {
    message.append(text).append(" (").append(name) += ')';
  } else {
    message += "error " + std::to_string(status);
  }
  if (status == out_of_memory) throw MemoryError(message);
  throw Error(message);
}

void require(Device device) {
  if (device.index() >= 0 && device.index() < cuda_device_count()) return;
  std::ostringstream message;
  message << "there is no " << device << ": "
          << (forked ? "CUDA does not survive a fork; start the process afresh"
                     : machine().why_no_more);
  throw Error(message.str());
}

const Driver& driver() noexcept { return calls; }

void with_context(Device device, FunctionRef<void()> work) {
  Handle context = context_of(device);
  calls.push_context(context);
  int mode = capture_relaxed;
  bool relaxed = false;
  const auto restore = [&] {
    if (relaxed) calls.exchange_capture_mode.unchecked(&mode);
  };
  try {
    calls.exchange_capture_mode(&mode);
    relaxed = true;
    work();
  } catch (...) {
    restore();
    calls.pop_context.unchecked(&context);
    throw;
  }
  restore();
  calls.pop_context(&context);
}

Handle reading_stream(Device device) {
  require(device);
  std::atomic<Handle>& kept =
      machine().reading_streams.at(static_cast<std::size_t>(device.index()));
  if (kept.load() == nullptr) {
    with_context(device, [&] {
      Handle stream = nullptr;
      calls.create_stream(&stream, stream_non_blocking);
      if (Handle none = nullptr; !kept.compare_exchange_strong(none, stream))
        calls.destroy_stream(stream);
    });
  }
  return kept.load();
}

void clean_up(Device device, FunctionRef<void()> work) noexcept {
  try {
    with_context(device, work);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nothing is left to do.
  }
}

std::size_t capacity_of(Device device) {
  require(device);
  std::size_t bytes = 0;
  calls.total_memory(&bytes, ordinal_of(device));
  return bytes;
}

}  // namespace detail::cuda

int cuda_device_count() { return detail::cuda::forked ? 0 : detail::cuda::machine().count; }

}  // namespace plait
