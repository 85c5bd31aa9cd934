#pragma once

// What the CUDA tests share. They play another library by calling the driver themselves.

#include <cuda.h>
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <memory>
#include <utility>
#include <vector>

#include "controls.h"
#include "plait/plait.h"
#include "plait/storage/detail/driver.h"
#include "support/gates.h"

namespace plait::testing {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

inline constexpr Device gpu = Device::cuda(0);
inline constexpr Device host = Device::cpu();

inline void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library == nullptr ? nullptr : dlsym(library, name);
}

#define PLAIT_SPELL(name) #name
/// The driver's function, under the symbol that the toolkit's header gives it; or null.
#define PLAIT_DRIVER(name) reinterpret_cast<decltype(&(name))>(driver_symbol(PLAIT_SPELL(name)))
#define PLAIT_CALL(name, ...) EXPECT_EQ(PLAIT_DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)
#define PLAIT_NEEDS_STAND_IN() \
  if (PLAIT_DRIVER(stand_in_calls) == nullptr) GTEST_SKIP() << "only the stand-in can show this"

inline CUstream stream_of(const Context& context) {
  return static_cast<CUstream>(context.stream());
}
inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

inline std::vector<std::int32_t> values(const Array& x) { return x.to_vector<std::int32_t>(); }
inline Array ints(Scalar value, Placement where = gpu) {
  return full({4}, value, DType::int32, where);
}

/// Holds up a stream, from some point on, until the test says. It gives up in the end, since a real
/// driver may choose to wait for it in a call that the test makes meanwhile.
class Hold {
 public:
  /// The stream's context must be current.
  void at(CUstream stream, std::chrono::milliseconds at_most = 30s) const {
    using Terms = std::pair<std::shared_future<void>, std::chrono::milliseconds>;
    const auto wait = [](void* data) {
      const std::unique_ptr<Terms> terms(static_cast<Terms*>(data));
      terms->first.wait_for(terms->second);
    };
    PLAIT_CALL(cuLaunchHostFunc, stream, wait, new Terms(released_, at_most));
  }

  /// Pushes an operation that is held on the device, and returns once its body has run.
  void push(Engine& engine, AccessList accesses, Lane lane = Lane::compute) const {
    std::promise<void> launched;
    const std::future<void> done = launched.get_future();
    engine.push(accesses,
                [this, signal = std::move(launched)](Context& context) mutable {
                  at(stream_of(context));
                  signal.set_value();
                },
                {.name = "held", .device = gpu, .lane = lane});
    done.wait();
  }

  void release() { release_ = {}; }

 private:
  std::promise<void> release_;  // Breaking it serves as well, so a failed test does not hang.
  std::shared_future<void> released_ = release_.get_future();
};

/// Pushes an operation that sets every element of `x`. The future is ready once it is launched.
inline std::future<void> push_set(const Array& x, unsigned value, Lane lane = Lane::compute) {
  std::promise<void> launched;
  std::future<void> future = launched.get_future();
  x.engine().push({writes(x)},
                  [x, value, signal = std::move(launched)](Context& context) mutable {
                    PLAIT_CALL(cuMemsetD32Async, address(x.data<std::int32_t>(context)), value,
                               x.size(), stream_of(context));
                    signal.set_value();
                  },
                  {.name = "set", .device = x.device(), .lane = lane});
  return future;
}

class OnDevice : public ::testing::Test {
 protected:
  // A real driver may wait for the whole device while it loads the kernels, and so for a `Hold`.
  void SetUp() override { ASSERT_THAT(values(ints(1) + 1), Each(2)); }

  Engine& engine = default_engine();
};

}  // namespace plait::testing
