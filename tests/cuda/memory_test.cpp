// Device memory, and transfers.

#include <filesystem>

#include "cuda/on_device.h"
#include "plait/c_api.h"

namespace plait::testing {
namespace {

using CudaMemory = OnDevice;

constexpr std::int64_t mib = 1 << 20;

// Launches on the copy stream, which is free while the compute stream is held.
const void* place_of(const Array& x) {
  std::promise<const void*> place;
  std::future<const void*> found = place.get_future();
  x.engine().push({reads(x)},
                  [x, told = std::move(place)](Context& context) mutable {
                    told.set_value(x.data<const std::uint8_t>(context));
                  },
                  {.device = gpu, .lane = Lane::copy});
  return found.get();
}

TEST_F(CudaMemory, ABlockIsReusedOnlyOnceItsLastUserHasFinished) {
  Array x = empty({mib}, DType::uint8, gpu);
  const void* first = place_of(x);
  Hold hold;
  hold.push(engine, {reads(x)});
  x = {};
  const Array meanwhile = empty({mib}, DType::uint8, gpu);
  EXPECT_NE(place_of(meanwhile), first);
  hold.release();
  engine.wait_all();
  EXPECT_EQ(place_of(empty({mib}, DType::uint8, gpu)), first);
}

TEST_F(CudaMemory, ItIsCountedAndTrimmed) {
  engine.wait_all();
  trim_memory();
  {
    const Array x = zeros({mib}, DType::uint8).to(gpu);
    engine.wait_all();
    EXPECT_EQ(memory_stats().live_bytes, mib);
  }
  EXPECT_GE(memory_stats().cached_bytes, 2 * mib);  // The pinned block too.
  trim_memory();
  EXPECT_EQ(memory_stats().live_bytes + memory_stats().reserved_bytes + memory_stats().cached_bytes,
            0);
  PLAIT_NEEDS_STAND_IN();
  EXPECT_EQ(PLAIT_DRIVER(stand_in_allocated)(0) + PLAIT_DRIVER(stand_in_allocated)(-1), 0);
}

TEST_F(CudaMemory, RisingSizesKeepTheCacheNearItsCap) {
  configure_memory({.cache_limit = mib});
  for (std::int64_t size = 10'000; size < mib; size += 10'000) {
    (void)place_of(empty({size}, DType::uint8, gpu));
    engine.wait_all();
    EXPECT_LE(memory_stats().cached_bytes, 2 * mib);
  }
}

TEST_F(CudaMemory, AFullDeviceIsTrimmedAndThenFailsOneOperation) {
  EXPECT_THAT([&] { engine.wait(zeros({mib, mib}, DType::uint8, gpu)); },
              ThrowsMessage<OpError>(HasSubstr("out of memory: cuda(0) refused")));
  EXPECT_THAT(values(ints(1) + 1), Each(2));
  PLAIT_NEEDS_STAND_IN();
  PLAIT_DRIVER(stand_in_set_capacity)(0, 8 * mib);
  for (const std::int64_t size : {1, 7, 2, 6}) {
    EXPECT_NE(place_of(empty({size * mib}, DType::uint8, gpu)), nullptr);
    engine.wait_all();
  }
}

TEST_F(CudaMemory, ATransferDoesNotWaitAndTakesTheValuesOfItsTurn) {
  const Array x = ints(1, host);
  Gate gate(engine, {writes(x)});
  const Array there = x.to(gpu);
  x += 1;
  const Array back = there.to(host);
  there += 10;
  EXPECT_FALSE(engine.wait_for(back, 0ms));
  gate.open();
  EXPECT_THAT(values(back), Each(1));
  EXPECT_THAT(values(there), Each(11));
  EXPECT_EQ(there.device(), gpu);
  EXPECT_EQ(there.to(gpu).buffer(), there.buffer());
  EXPECT_EQ(back.to(Device::cpu(3)).buffer(), back.buffer());
}

TEST_F(CudaMemory, ATransferThatFitsInTheBudgetWaitsForNothing) {
  configure_memory({.limit = 5 * mib});
  const Array x = empty({2 * mib}, DType::uint8);
  Occupant writer(engine, {writes(x)});  // While a body runs, the limit is never stretched.
  const Array there = x.to(gpu);
  EXPECT_FALSE(engine.wait_for(there, 0ms));
  writer.leave();
  engine.wait(there);
}

TEST_F(CudaMemory, ArraysMoveBetweenDevicesButDoNotMix) {
  const auto mixed = ThrowsMessage<Error>(AllOf(HasSubstr("cuda(0)"), HasSubstr(".to(device)")));
  const Array x = ints(1);
  const Array here = ints(2, host);
  EXPECT_THAT([&] { return x + here; }, mixed);
  EXPECT_THAT([&] { return here + x; }, mixed);
  EXPECT_THAT([&] { add(x, x, here); }, mixed);
  EXPECT_THAT([&] { assign(here, x); }, mixed);
  EXPECT_THAT([&] { return take(x, here); }, mixed);
  EXPECT_THAT([&] { return take(here, x); }, mixed);
  EXPECT_THAT([&] { return concat({x, here}); }, mixed);
  EXPECT_THAT([&] { return box_iou(x, here); }, mixed);
  if (cuda_device_count() < 2) GTEST_SKIP() << "the rest needs two devices";
  const Array other = flip(arange(4, DType::int32, gpu)).to(Device::cuda(1)) * 2;
  EXPECT_THAT([&] { return x + other; }, mixed);
  EXPECT_THAT(values(x + other.to(gpu)), ElementsAre(7, 5, 3, 1));
}

TEST_F(CudaMemory, AnArrayOutlivesItsEngineAndCanBeReadAndSaved) {
  Array x;
  {
    Engine own;
    x = slice(arange(10, DType::int32, {own, gpu}) + 1, {.start = 7, .step = -3});
  }
  EXPECT_THAT(values(x), ElementsAre(8, 5, 2));
  const std::filesystem::path file =
      ::testing::TempDir() + "plait_cuda_" + std::to_string(getpid());
  save(file, x);
  const Array loaded = load(file, gpu);
  std::filesystem::remove(file);
  EXPECT_EQ(loaded.device(), gpu);
  EXPECT_THAT(values(loaded), ElementsAre(8, 5, 2));
}

TEST_F(CudaMemory, CReachesTheDevice) {
  const plait_device device = {PLAIT_CUDA, 0};
  const std::int64_t length = 2;
  plait_array* here = nullptr;
  plait_array* there = nullptr;
  ASSERT_GT(plait_cuda_device_count(), 0);
  ASSERT_EQ(plait_array_create(nullptr, PLAIT_INT32, 1, &length, nullptr, &here), PLAIT_OK);
  ASSERT_EQ(plait_array_to(here, device, &there), PLAIT_OK);
  EXPECT_EQ(plait_array_device(there).type, PLAIT_CUDA);

  const plait_body body = [](plait_context* context, void* array) {
    void* data = nullptr;
    EXPECT_EQ(plait_array_data(context, static_cast<plait_array*>(array), PLAIT_WRITES, &data),
              PLAIT_OK);
    PLAIT_CALL(cuMemsetD32Async, address(data), 9, 2,
               static_cast<CUstream>(plait_context_stream(context)));
    return plait_status{PLAIT_OK};
  };
  const plait_access access = {plait_array_var(there), PLAIT_WRITES};
  const plait_push_options options = {sizeof options, "set", device, 0, 0, {}, {}};
  ASSERT_EQ(plait_push(nullptr, &access, 1, body, there, nullptr, &options), PLAIT_OK);
  std::array<std::int32_t, 2> read = {};
  EXPECT_EQ(plait_array_read(there, read.data(), sizeof read), PLAIT_OK);
  EXPECT_THAT(read, Each(9));
  plait_array_release(here);
  plait_array_release(there);
}

}  // namespace
}  // namespace plait::testing
