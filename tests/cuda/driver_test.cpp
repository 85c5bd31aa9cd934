// Finding the driver, and losing a device.

#include <sys/wait.h>
#include <unistd.h>

#include <string_view>

#include "cuda/on_device.h"

namespace plait::testing {
namespace {

namespace ours = detail::cuda;

// Whether two functions pass their arguments alike: integers and pointers, of the same sizes.
template <class... Ours, class... Theirs>
consteval bool agree(ours::Call<Ours...>* /*ours*/, CUresult (* /*theirs*/)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);  // NOLINT(bugprone-sizeof-expression)
}

// The header must have each symbol, and must not rename it to a later version.
#define PLAIT_ROW(name, symbol, ...)                                                   \
  static_assert(agree(static_cast<decltype(ours::Driver::name)*>(nullptr), (symbol))); \
  static_assert(std::string_view(#symbol) == PLAIT_SPELL_OUT(symbol));
#define PLAIT_SPELL_OUT(symbol) PLAIT_SPELL(symbol)
PLAIT_DRIVER_CALLS(PLAIT_ROW)
#undef PLAIT_ROW
static_assert(ours::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY &&
              ours::not_ready == CUDA_ERROR_NOT_READY &&
              ours::capture_implicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT &&
              ours::capture_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED &&
              ours::stream_non_blocking == CU_STREAM_NON_BLOCKING &&
              ours::event_blocking_sync == CU_EVENT_BLOCKING_SYNC &&
              ours::event_disable_timing == CU_EVENT_DISABLE_TIMING &&
              ours::pinned_portable == CU_MEMHOSTALLOC_PORTABLE &&
              ours::pinned_device_map == CU_MEMHOSTALLOC_DEVICEMAP);

TEST(CudaDriver, ADriverThatCannotStartGivesItsReasonAndNoDevices) {
  PLAIT_NEEDS_STAND_IN();
  PLAIT_DRIVER(stand_in_fail)("cuInit", 0, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(cuda_device_count(), 0);
  EXPECT_THAT(
      [] { return ints(1); },
      ThrowsMessage<Error>(AllOf(HasSubstr("no cuda(0)"), HasSubstr("CUDA_ERROR_NO_DEVICE"))));
  EXPECT_THAT(values(ints(1, host)), Each(1));
}

TEST(CudaDriver, OneThatCannotLoadTheKernelsNamesTheRemedy) {
  PLAIT_NEEDS_STAND_IN();
  PLAIT_DRIVER(stand_in_fail)("cuModuleLoadData", 0, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_THAT([] { return values(ints(1)); },
              ThrowsMessage<OpError>(AllOf(HasSubstr("UNSUPPORTED_PTX_VERSION"),
                                           HasSubstr("update the NVIDIA driver"))));
}

TEST(CudaDriver, EveryKernelIsLoadedBeforeTheFirstBodyRuns) {
  PLAIT_NEEDS_STAND_IN();
  const auto lookups = [] { return PLAIT_DRIVER(stand_in_calls)("cuModuleGetFunction"); };
  const std::uint64_t at_first = default_engine().submit({.device = gpu}, lookups).get();
  EXPECT_THAT(values(max(maximum(ints(1) * 3, 2), 0)), ElementsAre(3));
  EXPECT_EQ(lookups(), at_first);
}

using CudaDevices = OnDevice;

TEST_F(CudaDevices, OneThatIsNotThereIsRefusedAtTheCall) {
  for (const int index : {-1, cuda_device_count(), 1000}) {
    const auto refusal = ThrowsMessage<Error>(HasSubstr("no cuda(" + std::to_string(index) + ')'));
    EXPECT_THAT([&] { engine.push({}, [] {}, {.device = Device::cuda(index)}); }, refusal);
    EXPECT_THAT([&] { return ints(1).to(Device::cuda(index)); }, refusal);
  }
  engine.wait_all();
}

TEST_F(CudaDevices, BodiesHaveThePrimaryContextAndOtherThreadsKeepTheirOwn) {
  CUcontext primary = nullptr;
  CUcontext seen = nullptr;
  PLAIT_CALL(cuDevicePrimaryCtxRetain, &primary, 0);
  engine.push({}, [&] { PLAIT_CALL(cuCtxGetCurrent, &seen); }, {.device = gpu});
  engine.wait_all();
  EXPECT_EQ(seen, primary);
  EXPECT_THAT(values(ints(3)), Each(3));
  PLAIT_CALL(cuCtxGetCurrent, &seen);
  EXPECT_EQ(seen, nullptr);
}

void queue_fault(CUstream stream) {
  if (const auto fault = PLAIT_DRIVER(stand_in_fault))
    return fault(stream, CUDA_ERROR_LAUNCH_FAILED);
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  PLAIT_CALL(cuModuleLoadData, &module,
             ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry fault() { trap; }\n");
  PLAIT_CALL(cuModuleGetFunction, &kernel, module, "fault");
  PLAIT_CALL(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
}

TEST_F(CudaDevices, AFaultFailsTheWorkOnThatDeviceWithTheDriversMessageAndNoOther) {
  const Array x = ints(1);
  engine.wait(x);
  Hold hold;
  engine.push({writes(x)},
              [&](Context& context) {
                if (PLAIT_DRIVER(stand_in_fault) != nullptr) hold.at(stream_of(context));
                queue_fault(stream_of(context));
              },
              {.name = "faulty", .device = gpu});
  const Array dependant = x + 1;
  const Array on_host = dependant.to(host) + 1;
  hold.release();

  const auto fault = ThrowsMessage<OpError>(HasSubstr("CUDA_ERROR_"));
  EXPECT_THAT([&] { engine.wait(x); }, ThrowsMessage<OpError>(HasSubstr("faulty")));
  for (const Array& failed : {dependant, on_host, ints(1)}) {
    EXPECT_THAT([&] { engine.wait(failed); }, fault);
  }
  EXPECT_THAT(values(ints(1, host) + 1), Each(2));
  if (cuda_device_count() > 1 && PLAIT_DRIVER(stand_in_fault) != nullptr) {
    EXPECT_THAT(values(ints(1, Device::cuda(1)) + 1), Each(2));
    EXPECT_THAT([&] { return values(dependant.to(Device::cuda(1))); }, fault);
  }
}

TEST_F(CudaDevices, ARefusedDriverCallFailsItsOperationAndTheNextWorks) {
  PLAIT_NEEDS_STAND_IN();
  for (const char* call :
       {"cuStreamCreate", "cuEventCreate", "cuEventRecord", "cuLaunchKernel", "cuMemAlloc",
        "cuMemHostAlloc", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"}) {
    Engine own;
    const auto compute = [&] { return values((ints(1, own).to(gpu) + 1).to(host)); };
    trim_memory();
    PLAIT_DRIVER(stand_in_fail)(call, 0, CUDA_ERROR_INVALID_VALUE);
    EXPECT_THAT(compute,
                ThrowsMessage<OpError>(AllOf(HasSubstr(call), HasSubstr("INVALID_VALUE"))));
    EXPECT_THAT(compute(), Each(2)) << call;
  }
}

// The sanitizers do not support starting threads in the child of a process that had some.
#ifndef PLAIT_SANITIZED
TEST_F(CudaDevices, AForkedChildHasNoneButComputesAndExits) {
  const Array x = ints(1);
  const Array here = (x + 1).to(host);
  engine.wait(here);
  const Array pending = x.to(host);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = thrown_by([&] { return x + 1; }).find("fork") != std::string::npos;
    const bool sound = cuda_device_count() == 0 && refused && values(here + 1)[0] == 3;
    std::exit(sound ? 0 : 1);  // NOLINT(concurrency-mt-unsafe)
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(values(pending), Each(1));
}
#endif

TEST(CudaDriver, ExitFinishesQueuedWork) {
  const auto leave = [] {
    static const Array x = ints(0);
    for (int i = 0; i < 200; ++i) x += 1;
    const Array last = x.to(host);
    default_engine().push({reads(last)}, [last](Context& context) {
      std::fprintf(stderr, "counted %d\n", *last.data<const std::int32_t>(context));
    });
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "counted 200");
}

}  // namespace
}  // namespace plait::testing
