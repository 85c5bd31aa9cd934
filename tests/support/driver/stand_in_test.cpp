// The other CUDA tests prove something only if the stand-in is as strict as it says.

#include <cuda.h>
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "controls.h"
#include "cuda_runtime.h"

namespace {

void ok(CUresult result) { EXPECT_EQ(result, CUDA_SUCCESS); }

__global__ void add_index(unsigned* values) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] += i;
}

/// Keeps a stream from going on. It orders nothing in ThreadSanitizer's eyes.
class Hold {
 public:
  explicit Hold(CUstream stream) { ok(cuLaunchHostFunc(stream, wait, nullptr)); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() { permits.fetch_add(1, std::memory_order_relaxed); }

 private:
  static void wait(void*) {
    while (permits.load(std::memory_order_relaxed) == 0) std::this_thread::yield();
    permits.fetch_sub(1, std::memory_order_relaxed);
  }
  static inline std::atomic<int> permits = 0;
};

class StandIn : public testing::Test {
 protected:
  static constexpr std::size_t size = 8 * sizeof(unsigned);

  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only cuInit reads it.
    setenv("PLAIT_STAND_IN_DEVICES", "3", 1);
    ok(cuInit(0));
    enter(0);
    ok(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
    ok(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    ok(cuMemAlloc(&memory, size));
    ok(cuMemHostAlloc(reinterpret_cast<void**>(&host), size, CU_MEMHOSTALLOC_PORTABLE));
    ok(cuMemsetD32Async(memory, 1, 8, first));
    ok(cuStreamSynchronize(first));
  }
  void TearDown() override {
    ok(cuCtxSynchronize());
    while (cuCtxPopCurrent(nullptr) == CUDA_SUCCESS) {
    }
  }

  static void enter(int device) {
    CUcontext context = nullptr;
    ok(cuDevicePrimaryCtxRetain(&context, device));
    ok(cuCtxPushCurrent(context));
  }
  static unsigned* pointer(CUdeviceptr address) {
    return reinterpret_cast<unsigned*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  static CUresult launch(CUstream stream, unsigned* values, dim3 blocks = 2, dim3 threads = 4) {
    const cudaLaunchConfig_t config = {.gridDim = blocks, .blockDim = threads, .stream = stream};
    return cudaLaunchKernelEx(&config, add_index, values);
  }
  unsigned last_value(CUstream stream) {
    ok(cuMemcpyDtoHAsync(host, memory, size, stream));
    ok(cuStreamSynchronize(stream));
    return host[7];
  }

  CUstream first = nullptr;
  CUstream second = nullptr;
  CUevent event = nullptr;
  CUdeviceptr memory = 0;
  unsigned* host = nullptr;
};

TEST_F(StandIn, RunsEveryThreadOfAKernelThatItHasBeenGiven) {
  struct {
    std::array<std::uint64_t, 2> header = {0x0010'0001'ba55'ed50, 16};
    std::array<char, 16> body = {};
  } const image;
  stand_in::add_kernel("add_index", add_index);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, image.body.data()), CUDA_ERROR_INVALID_IMAGE);
  ok(cuModuleLoadData(&module, &image));
  EXPECT_EQ(cuModuleGetFunction(&function, module, "add"), CUDA_ERROR_NOT_FOUND);
  ok(cuModuleGetFunction(&function, module, "add_index"));
  void* parameter = &memory;
  ok(cuLaunchKernel(function, 2, 1, 1, 4, 1, 1, 0, first, &parameter, nullptr));
  last_value(first);
  for (unsigned i = 0; i < 8; ++i) EXPECT_EQ(host[i], 1 + i);
}

TEST_F(StandIn, AStreamWaitsForTheWorkThatTheEventHeldAtTheCall) {
  {
    const Hold hold(first);
    ok(launch(first, pointer(memory)));
    ok(cuEventRecord(event, first));
    EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    ok(cuStreamWaitEvent(second, event, 0));
    ok(cuEventRecord(event, CU_STREAM_LEGACY));
    ok(cuEventSynchronize(event));
    EXPECT_EQ(cuStreamQuery(second), CUDA_ERROR_NOT_READY);
  }
  EXPECT_EQ(last_value(second), 8);
}

TEST_F(StandIn, AMissingWaitGivesStaleDataOrARace) {
  const auto read_too_soon = [&] {
    const Hold hold(first);
    ok(launch(first, pointer(memory)));
    return last_value(second);
  };
#ifdef PLAIT_SANITIZED_THREAD
  EXPECT_DEATH((read_too_soon(), cuCtxSynchronize(), std::abort()), "data race");
#else
  EXPECT_EQ(read_too_soon(), 1);
#endif
}

TEST_F(StandIn, TheLegacyStreamWaitsForBlockingStreams) {
  CUstream blocking = nullptr;
  ok(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
  {
    const Hold hold(blocking);
    ok(launch(blocking, pointer(memory)));
    ok(launch(CU_STREAM_LEGACY, pointer(memory)));
    EXPECT_EQ(cuStreamQuery(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
  }
  EXPECT_EQ(last_value(blocking), 15);
}

TEST_F(StandIn, ReturnsTheDocumentedErrors) {
  CUdeviceptr other = 0;
  EXPECT_EQ(cuMemAlloc(&other, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&other, std::size_t{5} << 30U), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemFree(memory + 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoHAsync(host, memory + 1, size, first), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(first, pointer(memory), 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(first, pointer(memory), 1, {64, 32}), CUDA_ERROR_INVALID_VALUE);
  ok(cuStreamDestroy(second));
  EXPECT_EQ(cuStreamQuery(second), CUDA_ERROR_INVALID_HANDLE);
  std::thread([&] { EXPECT_EQ(cuMemAlloc(&other, 1), CUDA_ERROR_INVALID_CONTEXT); }).join();
  enter(1);
  EXPECT_EQ(cuEventRecord(event, CU_STREAM_LEGACY), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch(first, pointer(memory)), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(StandIn, IsNotInitialisedInAForkedChild) {
  const pid_t child = fork();
  if (child == 0) _exit(cuEventQuery(event));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

TEST_F(StandIn, AbortsAtMemoryOnTheWrongSide) {
  std::array<unsigned, 8> pageable = {};
  EXPECT_DEATH(*static_cast<volatile unsigned*>(pointer(memory)) = 0, "");
  EXPECT_DEATH(cuMemcpyHtoDAsync(memory, pageable.data(), size, first), "not pinned");
  EXPECT_DEATH(launch(first, pageable.data()), "host memory");
  EXPECT_DEATH((enter(1), launch(nullptr, pointer(memory))), "another device's");
}

TEST_F(StandIn, AbortsAtMemoryThatIsFreedTooSoon) {
  EXPECT_DEATH((cuMemFree(memory), launch(first, pointer(memory))), "freed device memory");
  const Hold hold(first);
  ok(cuMemcpyDtoHAsync(host, memory, size, first));
  EXPECT_DEATH(cuMemFree(memory), "still names");
  EXPECT_DEATH(cuMemFreeHost(host), "still names");
}

TEST_F(StandIn, AbortsAtCallsFromTheWrongThread) {
  const auto block = [] { cuCtxSynchronize(); };
  const auto named = [&] { pthread_setname_np(pthread_self(), "plait-worker"), block(); };
  const auto in_tbb = [&] {
    const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, 2);
    tbb::task_arena arena(1, 0);
    arena.enqueue([&] { block(), _exit(0); });
    pause();
  };
  const CUhostFn call_driver = [](void*) { cuInit(0); };
  EXPECT_DEATH(std::thread(named).join(), "a worker");
  EXPECT_DEATH(in_tbb(), "a worker");
  EXPECT_DEATH((cuLaunchHostFunc(first, call_driver, nullptr), block()), "a host function");
}

TEST_F(StandIn, FailsOneCallOnRequest) {
  const std::uint64_t before = stand_in_calls("cuEventQuery");
  stand_in_fail("cuEventQuery", 1, CUDA_ERROR_UNKNOWN);
  ok(cuEventQuery(event));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_UNKNOWN);
  ok(cuEventQuery(event));
  EXPECT_EQ(stand_in_calls("cuEventQuery"), before + 3);
}

TEST_F(StandIn, AFaultDropsLaterWorkAndStaysWithItsDevice) {
  enter(2);  // No other test uses it.
  CUstream stream = nullptr;
  ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  host[7] = 0;
  {
    const Hold hold(stream);
    ok(launch(stream, host));
    stand_in_fault(stream, CUDA_ERROR_ILLEGAL_ADDRESS);
    ok(launch(stream, host));
  }
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(host[7], 7);
  EXPECT_EQ(cuMemAlloc(&memory, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
  ok(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(last_value(first), 1);
}

}  // namespace
