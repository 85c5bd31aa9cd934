#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "plait/engine/detail/inline_execution.h"
#include "plait/plait.h"
#include "support/gates.h"

namespace plait {
namespace {

using testing::Gate;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ints = std::vector<std::int64_t>;

Ints ints(const Array& x) { return x.to_vector<std::int64_t>(); }

// Another library's int32 tensor over 0 to 9, with a deleter that counts its calls.
struct Producer {
  explicit Producer(Ints extents, Ints steps = {})
      : shape(std::move(extents)), strides(std::move(steps)) {
    std::iota(values.begin(), values.end(), 0);
    const auto count = [](auto* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; };
    const DLTensor plain = {.data = values.data(),
                            .device = {kDLCPU, 0},
                            .ndim = static_cast<int>(shape.size()),
                            .dtype = {kDLInt, 32, 1},
                            .shape = shape.data(),
                            .strides = strides.data(),
                            .byte_offset = 0};
    tensor = {
        .version = {1, 0}, .manager_ctx = this, .deleter = count, .flags = 0, .dl_tensor = plain};
    legacy = {.dl_tensor = plain, .manager_ctx = this, .deleter = count};
  }
  ~Producer() { default_engine().wait_all(); }

  Array import(const ImportOptions& options = {}) { return from_dlpack(&tensor, options); }

  std::vector<std::int32_t> values = std::vector<std::int32_t>(10);
  Ints shape;
  Ints strides;
  std::atomic<int> deletions = 0;
  DLManagedTensorVersioned tensor;
  DLManagedTensor legacy;
};

const auto call_deleter = [](auto* tensor) { tensor->deleter(tensor); };
using Exported = std::unique_ptr<DLManagedTensorVersioned, decltype(call_deleter)>;

std::int64_t* elements(const Exported& tensor) {
  return static_cast<std::int64_t*>(tensor->dl_tensor.data);
}

// Whether `call` is a wait. In a compute body, where waits throw, it must then push nothing.
bool waits(const std::function<void()>& call) {
  bool refused = false;
  default_engine().push({}, [&] {
    try {
      detail::run_callback(default_engine(), call);  // So it need not declare its arrays.
    } catch (const Error&) {
      refused = true;
    }
  });
  default_engine().wait_all();
  return refused;
}

TEST(Import, TheDeleterIsCalledOnceAfterTheLastPendingOperation) {
  Producer producer({10});
  const Array result = zeros({10}, DType::int64);
  Gate gate(default_engine(), {writes(result)});
  assign(result, producer.import({.sharing = Sharing::deferred}));
  EXPECT_EQ(producer.deletions, 0);
  gate.open();
  default_engine().wait_all();
  EXPECT_EQ(producer.deletions, 1);
  EXPECT_EQ(ints(result)[9], 9);
}

TEST(Import, ARefusedTensorIsStillDeletedOnce) {
  using Tensor = DLManagedTensorVersioned;
  const std::pair<const char*, void (*)(Tensor&)> faults[] = {
      {"device type 2", [](Tensor& t) { t.dl_tensor.device.device_type = kDLCUDA; }},
      {"code 0 and 24 bits", [](Tensor& t) { t.dl_tensor.dtype.bits = 24; }},
      {"4 lanes", [](Tensor& t) { t.dl_tensor.dtype.lanes = 4; }},
      {"negative extent", [](Tensor& t) { t.dl_tensor.shape[0] = -1; }},
      {"2^63 bytes", [](Tensor& t) { t.dl_tensor.shape[0] = 1L << 62; }},
      {"spans more", [](Tensor& t) { t.dl_tensor.strides[0] = std::numeric_limits<long>::min(); }},
      {"address space", [](Tensor& t) { t.dl_tensor.strides[0] = -(1L << 58); }},
      {"address space", [](Tensor& t) { t.dl_tensor.byte_offset = -4UL; }},
      {"address space",
       [](Tensor& t) {
         t.dl_tensor.byte_offset = -4UL - reinterpret_cast<std::uintptr_t>(t.dl_tensor.data);
       }},
      {"-1 axes", [](Tensor& t) { t.dl_tensor.ndim = -1; }},
      {"33 axes", [](Tensor& t) { t.dl_tensor.ndim = 33; }},
      {"null shape", [](Tensor& t) { t.dl_tensor.shape = nullptr; }},
      {"null data", [](Tensor& t) { t.dl_tensor.data = nullptr; }},
      {"not aligned", [](Tensor& t) { t.dl_tensor.byte_offset = 1; }},
      {"DLPack 2.x", [](Tensor& t) { t.version.major = 2; }}};
  for (const auto& [message, spoil] : faults) {
    Producer producer({2}, {1});
    spoil(producer.tensor);
    EXPECT_THAT([&] { producer.import({.copy = false}); },
                ThrowsMessage<BufferError>(HasSubstr(message)));
    EXPECT_EQ(producer.deletions, 1) << message;
  }
  EXPECT_THROW((void)from_dlpack(static_cast<Tensor*>(nullptr)), BufferError);
}

TEST(Import, AcceptsEveryLegalLayoutWithoutACopy) {
  const auto read = [](Ints shape, Ints strides, std::uint64_t byte_offset) {
    Producer producer(std::move(shape), std::move(strides));
    producer.tensor.dl_tensor.byte_offset = byte_offset;
    producer.tensor.deleter = nullptr;
    return ints(copy(producer.import({.copy = false})));
  };
  EXPECT_EQ(read({4}, {}, 12), Ints({3, 4, 5, 6}));
  EXPECT_EQ(read({2, 3}, {3, -1}, 8), Ints({2, 1, 0, 5, 4, 3}));
  EXPECT_EQ(read({1, 4}, {99, 1}, 0), Ints({0, 1, 2, 3}));
  EXPECT_EQ(read({1, 2}, {std::numeric_limits<long>::min(), 1}, 0), Ints({0, 1}));
  EXPECT_EQ(read({2, 2}, {0, 1}, 0), Ints({0, 1, 0, 1}));
  EXPECT_EQ(read({}, {}, 4), Ints{1});

  Producer nothing({3, 0, 2}, {-7, 0, 1L << 62});
  nothing.tensor.dl_tensor.data = nullptr;
  const Array empty = nothing.import({.copy = false});
  EXPECT_EQ(copy(empty).shape(), Shape({3, 0, 2}));
  EXPECT_EQ(nothing.deletions, 0);
}

TEST(Import, UnalignedDataIsCopied) {
  Producer producer({2}, {2});
  std::memmove(reinterpret_cast<char*>(producer.values.data()) + 1, producer.values.data(), 16);
  producer.tensor.dl_tensor.byte_offset = 1;
  const Array x = producer.import();
  EXPECT_EQ(producer.deletions, 1);
  EXPECT_EQ(ints(x), Ints({0, 2}));
}

TEST(Import, AnyNonZeroByteIsTrue) {
  Producer producer({3}, {4});
  producer.tensor.dl_tensor.dtype = {kDLBool, 8, 1};
  EXPECT_EQ(ints(copy(producer.import())), Ints({0, 1, 1}));
}

TEST(Import, WritesToReadOnlyMemoryAreErrorsAtTheCall) {
  Producer producer({4});
  producer.tensor.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  Producer broadcast({2, 2}, {0, 1});
  Producer window({3, 3}, {1, 1});
  for (const Array& x : {producer.import(), slice(producer.import(), {1, 3}),
                         from_dlpack(&producer.legacy), broadcast.import(), window.import()}) {
    EXPECT_THAT([&] { assign(x, 1); }, ThrowsMessage<ValueError>(HasSubstr("read-only")));
    EXPECT_THROW(assign(x, zeros({})), ValueError);
    EXPECT_THROW(add(x, 1, x), ValueError);
    EXPECT_THROW(assign(x, {array({0})}, 1), ValueError);
    EXPECT_THROW((void)writes(x), ValueError);
    EXPECT_THROW((void)overwrites(x), ValueError);
    EXPECT_THROW((void)commutes(x), ValueError);
    EXPECT_THROW((void)x.lease<std::int32_t>(), ValueError);
    EXPECT_EQ(Exported(to_dlpack(x))->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT_THROW((void)to_dlpack_legacy(x), BufferError);
    call_deleter(to_dlpack_legacy(x, {.read_only = true}));
  }
  EXPECT_THROW((void)writes(producer.import().buffer()), Error);
  EXPECT_THROW(producer.import({.read_only = false}), BufferError);
  assign(producer.import({.copy = true}), 8);
  assign(slice(from_dlpack(&producer.legacy, {.read_only = false}), {0, 1}), 7);
  EXPECT_THAT(producer.values, ::testing::ElementsAre(7, 1, 2, 3, 4, 5, 6, 7, 8, 9));
}

TEST(Import, OurOwnExportGivesBackTheSameBuffer) {
  for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
    const Array x = swapaxes(zeros({2, 3}, static_cast<DType>(i)), 0, 1);
    EXPECT_EQ(from_dlpack(to_dlpack_legacy(x)).buffer(), x.buffer());
    EXPECT_EQ(from_dlpack(to_dlpack(x), {.engine = &default_engine()}).buffer(), x.buffer());
    EXPECT_EQ(from_dlpack(to_dlpack(x)).strides(), x.strides());
    EXPECT_TRUE(from_dlpack(to_dlpack(x, {.read_only = true})).read_only());
    EXPECT_NE(from_dlpack(to_dlpack(x), {.copy = true}).buffer(), x.buffer());
    EXPECT_EQ(from_dlpack(to_dlpack(x, {.copy = true})).dtype(), x.dtype());
    EXPECT_FALSE(waits([&] { assign(x, 1); }));
  }
}

TEST(Import, OurOwnExportIsReadAsItsHolderHasChangedIt) {
  using Tensor = DLManagedTensorVersioned;
  const Array x = array<std::int32_t>({0, 1, 2, 3});
  const auto changed = [&](void (*change)(Tensor&)) {
    Tensor* tensor = to_dlpack(slice(x, {0, 2}));
    change(*tensor);
    return from_dlpack(tensor);
  };
  EXPECT_EQ(ints(changed([](Tensor& t) { t.dl_tensor.byte_offset = 4; })), Ints({1, 2}));
  EXPECT_EQ(ints(changed([](Tensor& t) { t.dl_tensor.shape[0] = 1; })), Ints{0});
  EXPECT_EQ(ints(changed([](Tensor& t) { t.dl_tensor.strides[0] = 2; })), Ints({0, 2}));
  EXPECT_EQ(changed([](Tensor& t) { t.dl_tensor.dtype.code = kDLUInt; }).dtype(), DType::uint32);
  EXPECT_TRUE(changed([](Tensor& t) { t.flags = DLPACK_FLAG_BITMASK_READ_ONLY; }).read_only());
  EXPECT_THROW(changed([](Tensor& t) { t.dl_tensor.device.device_type = kDLCUDA; }), BufferError);
  EXPECT_FALSE(waits([&] { assign(x, 1); }));  // Each export has been deleted.
}

TEST(Import, AnExportCanMoveToAnotherEngine) {
  Engine other;
  const Array x = zeros({2}, DType::int64);
  assign(from_dlpack(to_dlpack(x), {.engine = &other}), array<int>({1, 2}, other));
  EXPECT_EQ(ints(x), Ints({1, 2}));
}

TEST(Export, DescribesAViewWithTheOffsetInThePointer) {
  const Array x = array<std::int64_t>({0, 1, 2, 3, 4, 5}, {2, 3});
  const Exported tensor(to_dlpack(slice(x, {.start = 1}, 1)));
  const DLTensor& plain = tensor->dl_tensor;
  EXPECT_EQ(tensor->version.major, 1);
  EXPECT_EQ(tensor->flags, 0);
  EXPECT_TRUE(plain.device.device_type == kDLCPU && plain.device.device_id == 0);
  EXPECT_TRUE(plain.dtype.code == kDLInt && plain.dtype.bits == 64 && plain.dtype.lanes == 1);
  EXPECT_EQ(Ints(plain.shape, plain.shape + plain.ndim), Ints({2, 2}));
  EXPECT_EQ(Ints(plain.strides, plain.strides + plain.ndim), Ints({3, 1}));
  EXPECT_EQ(plain.byte_offset, 0);
  EXPECT_EQ(elements(tensor)[0], 1);
}

TEST(Export, NegativeStridesAreCopiedEvenAfterTheEngineHasEnded) {
  auto engine = std::make_unique<Engine>();
  const Array reversed = slice(array<std::int64_t>({1, 2}, *engine), {.step = -1});
  engine.reset();
  EXPECT_THROW((void)to_dlpack(reversed, {.copy = false}), BufferError);
  EXPECT_THROW((void)to_dlpack_legacy(reversed), BufferError);  // It could not flag the copy.
  const Exported tensor(to_dlpack(reversed));
  EXPECT_EQ(tensor->flags, DLPACK_FLAG_BITMASK_IS_COPIED | DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(tensor->dl_tensor.strides[0], 1);
  EXPECT_EQ(Ints(elements(tensor), elements(tensor) + 2), Ints({2, 1}));
}

TEST(Export, ThrowsTheFailureOfAPendingWrite) {
  const Array x = zeros({1});
  default_engine().push({writes(x)}, [] { throw std::runtime_error("broken"); });
  EXPECT_THAT([&] { (void)to_dlpack(x); }, ThrowsMessage<OpError>(HasSubstr("broken")));
  EXPECT_FALSE(waits([&] { assign(x, 1); }));
}

TEST(Export, CoversAnOperatorThatIsCalledWhileItWaits) {
  Engine engine({.schedule = Schedule::parallel});
  const Array x = zeros({1}, DType::int64, engine);
  const Var& var = x;
  engine.push({writes(x)}, [&, before_export = var.version() + 1] {
    while (var.version() <= before_export) std::this_thread::yield();
    assign(x, 7);
  });
  const Exported tensor(to_dlpack(x));
  EXPECT_EQ(elements(tensor)[0], 7);
}

TEST(Export, OnlyAWritableExportWaitsForReaders) {
  const Array x = zeros({1});
  const HostLease<const double> reader = x.lease<const double>();
  EXPECT_EQ(Exported(to_dlpack(x, {.read_only = true}))->dl_tensor.data, reader.data());
  EXPECT_THROW((void)to_dlpack(x), Error);  // It would wait for this thread's own lease.
}

TEST(Export, TheDeleterNeverWaitsAndRunsOnAnyThread) {
  const Array x = zeros({1});
  Exported tensor(to_dlpack(x));
  Gate gate(default_engine(), {writes(x)});
  std::thread([&] { tensor.reset(); }).join();
  EXPECT_FALSE(default_engine().wait_for(x, std::chrono::seconds(0)));
  gate.open();
}

TEST(Sharing, AForeignWriteAfterAnOperatorDoesNotReachItsResult) {
  for (int round = 0; round < 50; ++round) {
    Producer producer({3});
    const Array x = producer.import();
    const Array y = copy(x);
    producer.values[0] = 99;
    ASSERT_EQ(ints(y), Ints({0, 1, 2}));
  }
}

TEST(Sharing, TwoImportsOfOneMemorySeeEachOther) {
  Producer producer({2, 3});
  const Array first = producer.import();
  const Array second = producer.import();
  assign(slice(first, {.step = -1}), second);
  EXPECT_EQ(ints(second), Ints({3, 4, 5, 0, 1, 2}));
  assign(first, 4);
  EXPECT_EQ(ints(copy(second)), Ints(6, 4));
}

TEST(Sharing, AnOperatorWaitsOnlyIfItCouldConflict) {
  const Array x = zeros({2}, DType::int64);
  const auto read = [&] { (void)copy(x); };
  const auto write = [&] { assign(x, 1); };
  {
    const Exported tensor(to_dlpack(x));
    const std::uint64_t version = static_cast<const Var&>(x).version();
    EXPECT_TRUE(waits(read));
    EXPECT_TRUE(waits(write));
    EXPECT_EQ(static_cast<const Var&>(x).version(), version);
    EXPECT_FALSE(waits([&] { default_engine().push({writes(x)}, [] {}); }));
    assign(x, 5);
    EXPECT_EQ(elements(tensor)[1], 5);
    EXPECT_THROW((void)take(x, array<int>({2})), OpError);
  }
  {
    const Exported tensor(to_dlpack(x, {.read_only = true}));
    EXPECT_FALSE(waits(read));
    EXPECT_TRUE(waits(write));
  }
  const Exported deferred(to_dlpack(x, {.sharing = Sharing::deferred}));
  const Exported copied(to_dlpack(x, {.copy = true}));
  EXPECT_FALSE(waits(write));
}

}  // namespace
}  // namespace plait
