// Sharing device memory with a library that has a stream of its own.

#include <dlpack/dlpack.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "cuda/on_device.h"

namespace plait::testing {
namespace {

class CudaSharing : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    PLAIT_CALL(cuDevicePrimaryCtxRetain, &context, 0);
    PLAIT_CALL(cuCtxPushCurrent, context);
    PLAIT_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    PLAIT_CALL(cuMemAlloc, &memory, 16);
    PLAIT_CALL(cuMemsetD32Async, memory, 1, 4, stream);
    PLAIT_CALL(cuStreamSynchronize, stream);
    tensor.version = {1, 0};
    tensor.manager_ctx = &deletions;
    tensor.deleter = [](auto* self) { ++*static_cast<std::atomic<int>*>(self->manager_ctx); };
    auto* const data = reinterpret_cast<void*>(memory);  // NOLINT(performance-no-int-to-ptr)
    tensor.dl_tensor = {data, {kDLCUDA, 0}, 1, {kDLInt, 32, 1}, &length, nullptr, 0};
  }
  // `wait_all` does not cover a consumer's stream, so the deleter may come later still. Like any
  // producer, this one must keep its tensor until then.
  void TearDown() override {
    hold.release();
    engine.wait_all();
    await_deletions();
  }

  DLManagedTensorVersioned* lend() {
    ++loans;
    return &tensor;
  }

  void await_deletions() const {
    const auto limit = std::chrono::steady_clock::now() + 30s;
    while (deletions < loans && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
    EXPECT_EQ(deletions, loans);
  }

  // The other library queues a write, which its stream gets to only once `hold` is released.
  void write_late(CUdeviceptr to, unsigned value, CUstream on) {
    hold.at(on);
    PLAIT_CALL(cuMemsetD32Async, to, value, 4, on);
  }

  // Calls `wait`, which must not return while the stream is held.
  template <class Wait>
  auto after_the_hold(Wait wait) {
    auto result = std::async(std::launch::async, wait);
    EXPECT_EQ(result.wait_for(20ms), std::future_status::timeout);
    hold.release();
    return result.get();
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  std::int64_t length = 4;
  int loans = 0;
  std::atomic<int> deletions = 0;
  DLManagedTensorVersioned tensor = {};
  Hold hold;
};

TEST_F(CudaSharing, AnExportIsReadyForTheConsumersStream) {
  const Array x = ints(1);
  hold.push(engine, {writes(x)});
  x += 1;
  auto* exported = after_the_hold([&] { return to_dlpack(x, {.stream = stream}); });
  EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
  PLAIT_CALL(cuMemcpyDtoDAsync, memory, address(exported->dl_tensor.data), 16, stream);
  exported->deleter(exported);
  EXPECT_THAT(values(from_dlpack(lend(), {.stream = stream})), Each(2));
}

TEST_F(CudaSharing, AnOperatorOnAnExportFollowsTheConsumersStreamAndFinishesBeforeItReturns) {
  const Array x = ints(1);
  auto* exported = to_dlpack(x, {.stream = stream});
  write_late(address(exported->dl_tensor.data), 5, stream);
  const Array y = after_the_hold([&] { return x + 1; });
  EXPECT_TRUE(engine.wait_for(y, 0ms));
  EXPECT_THAT(values(y), Each(6));
  exported->deleter(exported);
}

TEST_F(CudaSharing, WorkQueuedBeforeTheDeleterComesBeforeLaterOperators) {
  const Array x = ints(1);
  auto* exported = to_dlpack(x, {.sharing = Sharing::deferred, .stream = stream});
  write_late(address(exported->dl_tensor.data), 5, stream);
  exported->deleter(exported);
  const Array y = x + 1;
  EXPECT_THAT(after_the_hold([&] { return values(y); }), Each(6));
}

TEST_F(CudaSharing, MemoryIsNotReusedUnderAConsumerThatComputesOnAStreamItNeverNamed) {
  for (void* const named : {static_cast<void*>(CU_STREAM_LEGACY), no_stream}) {
    engine.wait_all();
    trim_memory();
    auto* exported = to_dlpack(ints(1), {.stream = named});
    PLAIT_CALL(cuStreamSynchronize, CU_STREAM_LEGACY);
    write_late(address(exported->dl_tensor.data), 5, stream);
    std::thread([&] { exported->deleter(exported); }).join();
    engine.wait_all();
    PLAIT_CALL(cuStreamSynchronize, CU_STREAM_LEGACY);
    const Array next = ints(2);
    engine.wait(next);
    hold = {};
    PLAIT_CALL(cuStreamSynchronize, stream);
    EXPECT_THAT(values(next), Each(2));
  }
}

TEST_F(CudaSharing, ExportedMemoryIsFreedOnlyAfterWorkOnAStreamThatWasNeverNamed) {
  trim_memory();
  auto* exported = to_dlpack(ints(1));
  write_late(address(exported->dl_tensor.data), 5, stream);
  exported->deleter(exported);
  engine.wait_all();
  EXPECT_GT(memory_stats().cached_bytes, 0);
  after_the_hold([] { trim_memory(); });
  EXPECT_EQ(memory_stats().cached_bytes, 0);
}

TEST_F(CudaSharing, ExportedMemoryIsKeptIfTheDeviceCannotBeWaitedFor) {
  PLAIT_NEEDS_STAND_IN();
  trim_memory();
  const std::size_t before = PLAIT_DRIVER(stand_in_allocated)(0);
  auto* exported = to_dlpack(ints(1));
  exported->deleter(exported);
  engine.wait_all();
  PLAIT_DRIVER(stand_in_fail)("cuCtxSynchronize", 0, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  trim_memory();
  EXPECT_GT(PLAIT_DRIVER(stand_in_allocated)(0), before);
  trim_memory();
  EXPECT_EQ(PLAIT_DRIVER(stand_in_allocated)(0), before);
}

TEST_F(CudaSharing, ExportedMemoryDoesNotPileUp) {
  PLAIT_NEEDS_STAND_IN();
  const auto after = [&](int exports) {
    for (int i = 0; i < exports; ++i) {
      auto* exported = to_dlpack(empty({1 << 10}, DType::uint8, gpu), {.stream = stream});
      exported->deleter(exported);
    }
    return PLAIT_DRIVER(stand_in_allocated)(0);
  };
  const std::size_t before = after(0);
  EXPECT_LT(after(300), before + (100 << 10));
}

TEST_F(CudaSharing, AGraphCaptureOnAnotherThreadIsNeitherSpoiledNorInTheWay) {
  const Array x = from_dlpack(lend(), {.stream = stream});
  CUstream captured = nullptr;
  PLAIT_CALL(cuStreamCreate, &captured, CU_STREAM_NON_BLOCKING);
  PLAIT_CALL(cuStreamBeginCapture, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
  auto result = std::async(std::launch::async, [&] { return values((x + ints(2)).to(host)); });
  result.wait();
  CUgraph graph = nullptr;
  PLAIT_CALL(cuStreamEndCapture, captured, &graph);
  EXPECT_THAT(result.get(), Each(3));
}

TEST_F(CudaSharing, AConsumerMayLetGoWhileItCapturesAGraph) {
  const Array x = ints(1);
  auto* exported = to_dlpack(x, {.stream = stream});
  PLAIT_CALL(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  exported->deleter(exported);
  CUgraph graph = nullptr;
  PLAIT_CALL(cuStreamEndCapture, stream, &graph);
  EXPECT_THAT(values(x + 1), Each(2));
}

TEST_F(CudaSharing, AQueryThatFailsDoesNotCountAsPassed) {
  PLAIT_NEEDS_STAND_IN();
  const Array x = from_dlpack(lend(), {.stream = stream});
  write_late(memory, 5, stream);
  PLAIT_DRIVER(stand_in_fail)("cuEventQuery", 0, CUDA_ERROR_UNKNOWN);
  EXPECT_THAT([&] { return values(x); }, ThrowsMessage<Error>(HasSubstr("cuEventQuery")));
  EXPECT_THAT(after_the_hold([&] { return values(x); }), Each(5));
}

TEST_F(CudaSharing, AReadDoesNotWaitForOtherLibrariesOnTheDefaultStream) {
  const Array x = ints(3);
  engine.wait(x);
  hold.at(CU_STREAM_LEGACY);
  EXPECT_THAT(values(x), Each(3));
  EXPECT_EQ(PLAIT_DRIVER(cuStreamQuery)(CU_STREAM_LEGACY), CUDA_ERROR_NOT_READY);
}

TEST_F(CudaSharing, ACoherentImportFollowsTheProducersStreamAtEveryUse) {
  const Array x = from_dlpack(lend(), {.stream = stream});
  EXPECT_EQ(x.device(), gpu);
  write_late(memory, 5, stream);
  EXPECT_THAT(after_the_hold([&] { return values(x + 1); }), Each(6));
  hold = {};
  write_late(memory, 7, stream);
  EXPECT_THAT(after_the_hold([&] { return values(x); }), Each(7));
}

TEST_F(CudaSharing, ADeferredImportFollowsTheDefaultStreamOnceAndIsDeletedAfterItsLastUse) {
  write_late(memory, 5, CU_STREAM_LEGACY);
  const Array y = from_dlpack(lend(), {.sharing = Sharing::deferred}) + 1;
  EXPECT_FALSE(engine.wait_for(y, 20ms));
  EXPECT_EQ(deletions, 0);
  hold.release();
  engine.wait_all();
  EXPECT_EQ(deletions, 1);
  EXPECT_THAT(values(y), Each(6));
}

TEST_F(CudaSharing, ASecondConsumerFollowsTheProducer) {
  write_late(memory, 5, stream);
  auto* passed_on = to_dlpack(from_dlpack(lend(), {.stream = stream}));
  const Array seen = ints(0);
  auto* target = to_dlpack(seen);
  PLAIT_CALL(cuMemcpyDtoDAsync, address(target->dl_tensor.data), memory, 16, CU_STREAM_LEGACY);
  EXPECT_THAT(after_the_hold([&] { return values(seen); }), Each(5));
  for (auto* each : {passed_on, target}) each->deleter(each);
}

TEST_F(CudaSharing, AnImportGoesBackOnlyOnceItsOwnConsumersAreDone) {
  auto* passed_on = to_dlpack(from_dlpack(lend()));  // It does not name the stream that it uses.
  write_late(memory, 5, stream);
  passed_on->deleter(passed_on);
  engine.wait_all();
  EXPECT_EQ(deletions, 0);
  hold.release();
  await_deletions();
  PLAIT_CALL(cuStreamQuery, stream);
}

TEST_F(CudaSharing, AnExportToNoStreamWaitsForTheProducer) {
  const Array x = from_dlpack(lend(), {.stream = stream});
  write_late(memory, 5, stream);
  auto* passed_on = after_the_hold([&] { return to_dlpack(x, {.stream = no_stream}); });
  passed_on->deleter(passed_on);
}

TEST_F(CudaSharing, CopiesStayOnTheDeviceAndOurOwnExportGivesBackItsBuffer) {
  const Array x = arange(4, DType::int32, gpu);
  EXPECT_EQ(from_dlpack(to_dlpack(x)).buffer(), x.buffer());
  auto* reversed = to_dlpack(flip(x));
  EXPECT_EQ(reversed->flags, DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_THAT(values(from_dlpack(reversed) + x), Each(3));
  EXPECT_EQ(from_dlpack(to_dlpack(empty({0, 2}, DType::int32, gpu))).device(), gpu);

  const Array copied = from_dlpack(lend(), {.copy = true, .stream = stream});
  PLAIT_CALL(cuMemsetD32Async, memory, 9, 4, stream);
  PLAIT_CALL(cuStreamSynchronize, stream);
  EXPECT_THAT(values(copied + ints(1)), Each(2));
}

TEST_F(CudaSharing, UnalignedDataAndAMissingDeviceAreRefusedAndDeleted) {
  tensor.dl_tensor.byte_offset = 2;
  EXPECT_THAT([&] { return from_dlpack(lend()); },
              ThrowsMessage<BufferError>(HasSubstr("aligned")));
  tensor.dl_tensor.device.device_id = 99;
  EXPECT_THAT([&] { return from_dlpack(lend()); },
              ThrowsMessage<BufferError>(HasSubstr("no cuda(99)")));
  EXPECT_EQ(deletions, 2);
}

// NOLINTBEGIN(concurrency-mt-unsafe): exit is what they test.
class CudaSharingAtExit : public CudaSharing {
 protected:
  CudaSharingAtExit() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// An import that has been exported to a consumer, whose stream goes on until `hold` is released.
  Array consumed(std::chrono::milliseconds at_most = 30s) {
    Array x = from_dlpack(lend(), {.stream = no_stream});
    auto* passed_on = to_dlpack(x, {.stream = stream});
    hold.at(stream, at_most);
    passed_on->deleter(passed_on);
    return x;
  }

  [[noreturn]] void release_and_exit() {
    static thread_local const OnDestroy first([&] { hold.release(); });
    std::exit(0);
  }

  static void say(const char* text) { std::fputs(text, stderr); }
};

TEST_F(CudaSharingAtExit, AnImportGoesBackBeforeTheProducersStaticsGo) {
  const auto leave = [&] {
    tensor.deleter = [](auto*) { default_engine().push({}, [] { say("returned;"); }); };
    consumed();
    static const OnDestroy producer([] { say("producer;"); });
    release_and_exit();
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "^returned;producer;$");
}

TEST_F(CudaSharingAtExit, AnotherThreadsExitWaitsBeforeTheStaticsThatAreOlderThanTheImport) {
  const auto leave = [&] {
    tensor.deleter = [](auto*) { say("returned;"); };
    static const OnDestroy producer([] { say("producer;"); });
    consumed();
    std::thread([&] { release_and_exit(); }).join();
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "^returned;producer;$");
}

TEST_F(CudaSharingAtExit, AThreadThatKeepsDroppingImportsDoesNotHoldItUp) {
  PLAIT_NEEDS_STAND_IN();  // A real driver shuts down under that thread, and refuses its calls.
  const auto leave = [&] {
    const auto relay = [&] {
      PLAIT_CALL(cuCtxPushCurrent, context);
      while (true) {  // Each import is held until the next one has been dropped.
        const Hold previous = std::exchange(hold, {});
        consumed(200ms);  // Exit stops this thread in the end, and the last must then go by itself.
        ++deletions;
      }
    };
    tensor.deleter = nullptr;
    std::thread(relay).detach();
    while (deletions == 0) std::this_thread::yield();
    std::exit(0);
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "");
}

TEST_F(CudaSharingAtExit, AStaticDropsItsImportWithoutWaitingAndTheNextGoesAfterTheDeleter) {
  const auto leave = [&] {
    consumed();  // The first has a hook of its own.
    hold = {};
    await_deletions();
    tensor.deleter = [](auto*) { say("returned;"); };
    static const OnDestroy producer([] { say("producer;"); });
    static const OnDestroy holder([this, x = consumed()]() mutable {
      x = {};
      say("dropped;");
      hold.release();
    });
    std::exit(0);
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(0), "^dropped;returned;producer;$");
}

TEST_F(CudaSharingAtExit, ALateDeleterMayCallExit) {
  const auto leave = [&] {
    tensor.deleter = [](auto*) { std::exit(7); };
    consumed();
    hold.release();
    while (true) pause();
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(7), "");
}

#ifndef PLAIT_SANITIZED  // They do not support a fork of a process with threads.
TEST_F(CudaSharingAtExit, AForkedChildDoesNotWaitForItsParentsImports) {
  consumed();
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(deletions, 0);
}
#endif
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace plait::testing
