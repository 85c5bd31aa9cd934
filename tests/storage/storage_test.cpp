#include "plait/storage.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <future>
#include <thread>
#include <vector>

#include "plait/engine/detail/recycler.h"
#include "support/gates.h"

namespace plait {
namespace {

using testing::Gate;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::size_t mib = 1 << 20;

class Storage : public ::testing::Test {
 protected:
  Storage() { trim_memory(); }
  ~Storage() override { configure_memory({}); }

  // Pushes an operation that writes all of `buffer`.
  void fill(const Buffer& buffer, std::uint8_t value) {
    engine.push({overwrites(buffer)}, [buffer, value](Context& context) {
      std::ranges::fill(buffer.data<std::uint8_t>(context), value);
    });
  }

  // Pushes an operation that allocates `buffer` and writes its last byte.
  void touch(const Buffer& buffer) {
    engine.push({overwrites(buffer)},
                [buffer](Context& context) { buffer.data<char>(context).back() = 1; });
  }

  static std::size_t charged() { return memory_stats().live_bytes + memory_stats().reserved_bytes; }

  Engine engine{{.threads = 2}};
};

TEST_F(Storage, ABufferIsChargedWhenMadeAndAllocatedWhenFirstWritten) {
  Buffer buffer(mib, engine);
  Gate gate(engine, {writes(buffer)});
  fill(buffer, 1);
  EXPECT_EQ(memory_stats().reserved_bytes, mib);
  EXPECT_EQ(memory_stats().live_bytes, 0);
  gate.open();
  engine.wait(buffer);
  EXPECT_EQ(memory_stats().reserved_bytes, 0);
  EXPECT_EQ(memory_stats().live_bytes, mib);
  buffer = {};
  engine.wait_all();
  EXPECT_EQ(charged(), 0);
  EXPECT_GE(memory_stats().peak_bytes, mib);
}

TEST_F(Storage, NamingABufferKeepsItAlive) {
  const Var order = engine.var();
  Gate gate(engine, {writes(order)});
  engine.push({reads(order), reads(Buffer(mib, engine))}, [] { EXPECT_EQ(charged(), mib); });
  EXPECT_EQ(charged(), mib);
  gate.open();
  engine.wait_all();
  EXPECT_EQ(charged(), 0);
}

TEST_F(Storage, ABufferOutlivesItsEngine) {
  Buffer buffer;
  {
    Engine brief;
    buffer = Buffer(mib, brief);
    brief.push({writes(buffer)}, [&](Context& context) { buffer.data<char>(context)[0] = 1; });
  }
  EXPECT_EQ(memory_stats().live_bytes, mib);
  buffer = {};
  EXPECT_EQ(charged(), 0);
}

TEST_F(Storage, BuffersAndScratchOfEverySizeAreAlignedAndSeparate) {
  for (const std::size_t size : {0UL, 1UL, 128UL, 129UL, 257UL, 4097UL, 2 * mib - 1, 2 * mib + 1}) {
    const Buffer buffer(size, engine);
    engine.push({overwrites(buffer)}, [buffer, size](Context& context) {
      const std::array parts = {buffer.data<char>(context), scratch<char>(context, size),
                                scratch<char>(context, size)};
      for (char mark = 0; const std::span<char> part : parts) std::ranges::fill(part, ++mark);
      for (char mark = 0; const std::span<char> part : parts) {
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(part.data()) % 64, 0);
        EXPECT_EQ(std::ranges::count(part, ++mark), size);
      }
    });
  }
  engine.wait_all();
  EXPECT_EQ(charged(), 0);
}

TEST_F(Storage, DataNeedsAFittingDeclaration) {
  const Buffer buffer(10, engine);
  engine.push({}, [&](Context& context) {
    EXPECT_THAT([&] { (void)buffer.data<const char>(context); },
                ThrowsMessage<Error>(HasSubstr("add reads(...)")));
    EXPECT_THROW((void)Buffer().data<char>(context), Error);
  });
  engine.push({reads(buffer)}, [&](Context& context) {
    EXPECT_EQ(buffer.data<const std::int32_t>(context).size(), 2);
    EXPECT_THAT([&] { (void)buffer.data<char>(context); },
                ThrowsMessage<Error>(HasSubstr("declared only reads")));
  });
  engine.wait_all();
}

TEST_F(Storage, ScratchLastsUntilAnAsyncOperationEnds) {
  std::promise<std::pair<std::span<int>, Completion>> started;
  engine.push_async({}, [&](Context& context, Completion done) {
    started.set_value({scratch<int>(context, 1000), std::move(done)});
  });
  auto [numbers, done] = started.get_future().get();
  std::ranges::fill(numbers, 1);
  EXPECT_EQ(memory_stats().live_bytes, 4000);
  done();
  engine.wait_all();
  EXPECT_EQ(charged(), 0);
}

TEST_F(Storage, AbsurdScratchIsAnError) {
  engine.push({}, [](Context& context) {
    EXPECT_THROW((void)scratch<double>(context, -1), MemoryError);
    EXPECT_THROW((void)scratch<char>(context, -1), MemoryError);
  });
  engine.wait_all();
}

TEST_F(Storage, AFailedAllocationFailsOnlyItsOperation) {
  const Buffer huge(std::size_t{1} << 50, engine);
  touch(huge);
  const Buffer modest(mib, engine);
  fill(modest, 1);
  engine.wait(modest);
  EXPECT_THAT([&] { engine.wait(huge); }, ThrowsMessage<OpError>(HasSubstr("out of memory")));
}

TEST_F(Storage, OneRequestAboveAnExplicitLimitIsRefused) {
  configure_memory({.limit = mib});
  EXPECT_THAT([&] { Buffer(mib + 1, engine); },
              ThrowsMessage<MemoryError>(HasSubstr("1048577 bytes can never fit")));
  // With nothing pending, requests that fit one by one go ahead.
  const std::array held = {Buffer(mib, engine), Buffer(mib, engine), Buffer(mib, engine)};
  EXPECT_EQ(charged(), 3 * mib);
}

TEST_F(Storage, ALoopWithoutWaitsStaysWithinTheBudget) {
  const Var chain = engine.var();
  const auto highest_charge = [&] {
    std::size_t highest = 0;
    for (int round = 0; round < 500; ++round) {
      const Buffer buffer(4 * mib, engine);
      highest = std::max(highest, memory_stats().reserved_bytes);
      // Slower than the pusher, and never allocating, so the reserved bytes are the whole charge.
      engine.push({writes(chain), reads(buffer)}, [] {
        for (std::atomic<int> spin = 0; spin < 2000;) ++spin;
      });
    }
    engine.wait_all();
    return highest;
  };
  EXPECT_LE(highest_charge(), 132 * mib);
  {
    const Buffer held(1024 * mib, engine);
    EXPECT_LE(highest_charge(), (1024 + 132) * mib);
  }
  EXPECT_LE(highest_charge(), 132 * mib);
  configure_memory({.limit = 16 * mib});
  EXPECT_LE(highest_charge(), 16 * mib);
}

TEST_F(Storage, RequestsThatAreNotHeldBackLeaveTheDefaultLimitWhereItIs) {
  Engine idle;
  const Var chain = engine.var();
  for (int round = 0; round < 200; ++round) {
    engine.push({writes(chain), reads(Buffer(4 * mib, engine))}, [this] {
      const Buffer from_a_body(1000, engine);
      for (std::atomic<int> spin = 0; spin < 2000;) ++spin;
    });
    const Buffer with_nothing_pending(1000, idle);
    ASSERT_LE(charged(), 133 * mib);
  }
}

TEST_F(Storage, AStallOnlyDoublesTheDefaultLimit) {
  const Var order = engine.var();
  Gate gate(engine, {writes(order)});
  const auto start = std::chrono::steady_clock::now();
  while (charged() < 300 * mib) {
    const Buffer buffer(4 * mib, engine);
    touch(buffer);
    engine.push({reads(order), reads(buffer)}, [] {});
  }
  // One second to pass 128 MiB, and another to pass 256 MiB.
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(2));
  gate.open();
}

TEST_F(Storage, BuffersThatAreAllocatedBehindACompletionDoHoldItUp) {
  configure_memory({.limit = 16 * mib});
  const Var order = engine.var();
  Gate gate(engine, {writes(order)});
  while (charged() < 24 * mib) {
    const Buffer buffer(4 * mib, engine);
    touch(buffer);
    engine.push({reads(order), reads(buffer)}, [] {});
  }
  EXPECT_GE(engine.stats().throttled, std::chrono::milliseconds(900));
  gate.open();
}

TEST_F(Storage, UnallocatedBuffersBehindACompletionDoNotHoldUpItsThread) {
  // At a second for each doubling of the limit, this would outlast the test's timeout.
  for (int i = 0; i < 40; ++i) {
    const Var own = engine.var();
    Gate brief(engine, {writes(own)});
    for (int j = 0; j < 3; ++j) engine.push({reads(own), reads(Buffer(1024 * mib, engine))}, [] {});
    EXPECT_EQ(memory_stats().reserved_bytes, 3072 * mib);
    brief.open();
    engine.wait_all();
  }
}

TEST_F(Storage, AFullBudgetDoesNotDeadlockAPusherWhoseOwnActIsAwaited) {
  configure_memory({.limit = mib});
  const Buffer first(mib, engine);
  Gate gate(engine, {writes(first)});
  const Buffer second(mib, engine);
  EXPECT_EQ(charged(), 2 * mib);
  gate.open();
}

TEST_F(Storage, TheLimitIsReadFromTheEnvironment) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  for (const char* text : {"1572864", "1536k", "1.5M", "1.5 MiB", " 1.5MB\n"}) {
    setenv("PLAIT_MEMORY_LIMIT", text, 1);
    configure_memory({});
    EXPECT_THAT([&] { Buffer(2 * mib, engine); },
                ThrowsMessage<MemoryError>(HasSubstr("limit of 1572864 bytes")));
  }
  for (const char* text : {"lots", "0", "-1G", "1Q", "1iB", "nan", "inf", "99999999999T", "1,5G"}) {
    setenv("PLAIT_MEMORY_LIMIT", text, 1);
    EXPECT_THAT([] { configure_memory({}); }, ThrowsMessage<Error>(HasSubstr("PLAIT_MEMORY_LIMIT")))
        << text;
  }
  unsetenv("PLAIT_MEMORY_LIMIT");
  // NOLINTEND(concurrency-mt-unsafe)
}

TEST_F(Storage, TheCacheStaysUnderItsCapAsSizesRise) {
  configure_memory({.cache_limit = 8 * mib});
  for (std::size_t round = 1; round <= 2000; ++round) {
    touch(Buffer(round * 2000, engine));
    ASSERT_LE(memory_stats().cached_bytes, 8 * mib);
  }
  engine.wait_all();
  EXPECT_LE(memory_stats().cached_bytes, 8 * mib);
  trim_memory();
  EXPECT_EQ(memory_stats().cached_bytes, 0);
}

TEST_F(Storage, TrimmingAlsoFreesRecycledObjects) {
  constexpr std::size_t size = 2000;  // No object of Plait's has it.
  const auto shelved = [] {
    return std::ranges::any_of(detail::shelves[size / sizeof(void*)],
                               [](const auto& slot) { return slot.load() != nullptr; });
  };
  std::array<void*, 100> blocks = {};
  std::ranges::generate(blocks, detail::Recycler<size>::take);
  std::ranges::for_each(blocks, detail::Recycler<size>::give);
  EXPECT_EQ(shelved(), !detail::sanitized());
  trim_memory();
  EXPECT_FALSE(shelved());
}

TEST_F(Storage, ThreadsThatShareThePoolNeverShareABlock) {
  configure_memory({.cache_limit = 64 << 10});
  std::vector<std::jthread> threads(4);
  for (std::uint8_t mark = 0; mark < 4; ++mark) {
    threads[mark] = std::jthread([this, mark] {
      for (std::size_t size = 1; size < 5000; size += 17) {
        const Buffer buffer(size, engine);
        fill(buffer, mark);
        engine.push({reads(buffer)}, [buffer, mark](Context& context) {
          EXPECT_EQ(std::ranges::count(buffer.data<const std::uint8_t>(context), mark),
                    buffer.size());
        });
      }
    });
  }
  threads.clear();
  engine.wait_all();
  EXPECT_EQ(charged(), 0);
}

#ifdef PLAIT_SANITIZED_ADDRESS

// Writes at `index` of a buffer that follows a larger one, after dropping it if asked.
void poke(std::size_t size, std::ptrdiff_t index, bool dropped) {
  Engine engine({.schedule = Schedule::serial});
  volatile char* data = nullptr;
  const auto allocate = [&](std::size_t bytes) {
    Buffer buffer(bytes, engine);
    engine.push({writes(buffer)}, [&](Context& c) { data = buffer.data<char>(c).data(); });
    return buffer;
  };
  allocate(size + 8);
  Buffer buffer = allocate(size);
  volatile char* target = data + index;
  if (dropped) {
    buffer = {};
    buffer = allocate(size);
  }
  *target = 1;
}

TEST(StorageDeathTest, AddressSanitizerSeesEveryStrayAccess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(poke(3, 3, false), "heap-buffer-overflow");
  EXPECT_DEATH(poke(1000, -1, false), "heap-buffer-overflow");
  EXPECT_DEATH(poke(3 * mib, 3 * mib, false), "heap-buffer-overflow");
  EXPECT_DEATH(poke(1000, 0, true), "heap-use-after-free");
}

#else

TEST_F(Storage, AFreedBlockIsReusedForARequestOfItsClass) {
  const auto address_of_new = [&](std::size_t size) {
    const Buffer buffer(size, engine);
    void* address = nullptr;
    engine.push({writes(buffer)}, [&](Context& c) { address = buffer.data<char>(c).data(); });
    engine.wait_all();
    return address;
  };
  const void* first = address_of_new(4 * mib);
  EXPECT_EQ(memory_stats().cached_bytes, 4 * mib);
  EXPECT_EQ(address_of_new(4 * mib - 1000), first);
  EXPECT_NE(address_of_new(4 * mib + 1), first);
}

#ifndef PLAIT_SANITIZED_THREAD  // Sanitizers need an unlimited address space.
TEST_F(Storage, ARefusedAllocationTrimsTheCacheAndTriesAgain) {
  touch(Buffer(224 * mib, engine));
  engine.wait_all();
  ASSERT_EQ(memory_stats().cached_bytes, 224 * mib);

  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit old = {};
  getrlimit(RLIMIT_AS, &old);
  const rlimit tight = {pages * static_cast<rlim_t>(getpagesize()) + 96 * mib, old.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const Buffer buffer(128 * mib, engine);
  touch(buffer);
  EXPECT_NO_THROW(engine.wait(buffer));
  setrlimit(RLIMIT_AS, &old);
  EXPECT_EQ(memory_stats().cached_bytes, 0);
}
#endif
#endif

}  // namespace
}  // namespace plait
