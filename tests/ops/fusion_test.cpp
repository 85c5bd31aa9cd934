// What fusion saves, and what it must leave as it was. The stress tool compares the bits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cfenv>
#include <cstdint>
#include <string>
#include <thread>

#include "plait/ops.h"
#include "plait/storage.h"
#include "support/gates.h"

namespace plait::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

class Fusion : public ::testing::Test {
 protected:
  static constexpr std::size_t array_bytes = std::size_t{8} * 400 * 500;

  Fusion() { engine.wait_all(); }

  /// The summary of a trace of `work`, which is called while `x` is not ready.
  std::string traced(const auto& work) {
    Gate gate(engine, {writes(x)});
    engine.start_trace();
    work();
    gate.open();
    engine.wait_all();
    return engine.stop_trace().summary();
  }

  static std::vector<double> values(const Array& array) { return array.to_vector<double>(); }

  Engine engine{{.threads = 2, .schedule = Schedule::parallel}};
  const Array x = full({400, 500}, 2.0, {}, engine);
  Array y;
};

TEST_F(Fusion, AnExpressionIsOnePassAndItsDeadResultsAreNotCharged) {
  const std::size_t reserved = memory_stats().reserved_bytes;
  const std::string summary = traced([&] {
    y = where(x > 1, astype(x * x + 1, DType::float32), -x);
    EXPECT_EQ(memory_stats().reserved_bytes - reserved, array_bytes);
  });
  EXPECT_THAT(summary, HasSubstr("multiply+add+astype"));
  EXPECT_THAT(summary, Not(HasSubstr(", where")));
  EXPECT_THAT(summary, Not(HasSubstr("(release)")));
  EXPECT_THAT(values(y), Each(5));
}

TEST_F(Fusion, RowWisePatternsAreOnePass) {
  const std::string summary = traced([&] {
    const Array powers = exp(x - max(x, -1, {.keepdims = true}));
    y = powers / sum(powers, -1, {.keepdims = true});
  });
  EXPECT_THAT(summary, HasSubstr("max+subtract+exp+sum+divide"));
  EXPECT_THAT(values(y), Each(1.0 / 500));
}

TEST_F(Fusion, APassMayEndInAnyReduction) {
  for (const auto& [axes, total] : {std::pair<Axes, double>{{}, 800'000}, {0, 1600}, {1, 2000}}) {
    EXPECT_THAT(traced([&, &along = axes] { y = sum(x * x, along); }), HasSubstr("multiply+sum"));
    EXPECT_THAT(values(y), Each(total));
  }
}

TEST_F(Fusion, AWriteToAShiftedInputStartsANewPass) {
  const Array row = reshape(x, {-1});
  const std::string summary = traced([&] {
    const Array inner = slice(row, {1, -1});
    assign(inner, (slice(row, {2}) + slice(row, {0, -2})) * 2);
    inner -= 1;
  });
  EXPECT_THAT(summary, HasSubstr("add, multiply+assign+subtract"));
  EXPECT_THAT(values(slice(row, {1, -1})), Each(7));
  EXPECT_EQ(static_cast<const Var&>(x).version(), 4);
}

TEST_F(Fusion, AResultThatIsKeptIsStored) {
  Array kept;
  EXPECT_THAT(traced([&] { y = (kept = x + 1) * 2; }), HasSubstr("add+multiply"));
  EXPECT_THAT(values(kept), Each(3));
  EXPECT_THAT(values(y), Each(6));
}

TEST_F(Fusion, ALongLoopKeepsFewResultsCharged) {
  const std::size_t reserved = memory_stats().reserved_bytes;
  (void)traced([&] {
    y = x + 0;
    for (int i = 0; i < 255; ++i) y = y + 1;
    EXPECT_EQ(memory_stats().reserved_bytes - reserved, 4 * array_bytes);  // One for each chain.
  });
  EXPECT_THAT(values(y), Each(257));
}

TEST_F(Fusion, AChainEndsOnceOtherWorkUsesItsResults) {
  const std::string summary = traced([&] {
    for (int i = 0; i < 2; ++i) {
      const Array result = x + i;
      engine.push({reads(result)}, [result] {});
    }
  });
  EXPECT_THAT(summary, Not(HasSubstr("add+add")));
}

TEST_F(Fusion, NothingWaitsForAnInputThatItDoesNotUse) {
  const Array ready = ones_like(x);
  engine.wait_all();
  Gate gate(engine, {writes(x)});
  const Array before = ready + 1;
  y = before + x;
  const Array after = ready * 3;
  ready += 1;
  EXPECT_THAT(values(before), Each(2));
  EXPECT_THAT(values(after), Each(3));
  EXPECT_THAT(values(ready), Each(2));
  gate.open();
  EXPECT_THAT(values(y), Each(4));
}

TEST_F(Fusion, ALaterWriteFromAnotherThreadDoesNotReachBack) {
  (void)traced([&] {
    const Array doubled = x * 2;
    std::thread([&] { assign(x, 100); }).join();
    y = doubled + x;
  });
  EXPECT_THAT(values(y), Each(104));
}

TEST_F(Fusion, AFailedInputFailsOnlyWhatUsesIt) {
  const Array other = ones_like(x);
  engine.push({writes(other)}, fails("bad input"));
  EXPECT_THROW(engine.wait(other), OpError);
  Array spoiled;
  (void)traced([&] {
    y = x + 1;
    spoiled = y * other + 1;
    assign(other, y);
  });
  EXPECT_THAT(values(y), Each(3));
  EXPECT_THAT(thrown_by([&] { engine.wait(spoiled); }), HasSubstr("bad input"));
  EXPECT_THAT(values(other), Each(3));
}

TEST_F(Fusion, ADeadResultThatCanFailIsStillComputed) {
  (void)pow(astype(x, DType::int32), -1);
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("negative power"));
}

TEST_F(Fusion, AResultWithoutMemoryFailsAlone) {
  const Array huge = broadcast_to(x, {std::int64_t{1} << 40, 400, 500});
  Gate gate(engine, {writes(x)});
  const Array doubled = x * 2;
  y = doubled + 1;
  const Array too_large = huge + 1;
  gate.open();
  EXPECT_THAT(thrown_by([&] { engine.wait(too_large); }), HasSubstr("out of memory"));
  EXPECT_THAT(values(y), Each(5));
}

TEST_F(Fusion, WorkAdvancesWithNobodyWaiting) {
  y = x * 2 + 1;
  std::promise<void> ran;
  engine.push({reads(y)}, [&] { ran.set_value(); });
  ran.get_future().wait();
  EXPECT_THAT(values(y), Each(5));
}

TEST_F(Fusion, ASmallOperatorRunsAtTheCallButCountsTracesAndFailsAsAnyOther) {
  const Array small = array<std::int64_t>({1, -2}, engine);
  const std::uint64_t run = engine.stats().run;
  engine.start_trace();
  small += 1;
  const Array powers = pow(small, small);
  EXPECT_THAT(engine.explain(small), Not(HasSubstr("add")));
  EXPECT_THAT(engine.stop_trace().summary(), HasSubstr("add"));
  EXPECT_EQ(engine.stats().run, run);
  EXPECT_EQ(static_cast<const Var&>(small).version(), 1);
  EXPECT_THAT(thrown_by([&] { engine.wait(powers); }), HasSubstr("negative power"));
}

TEST_F(Fusion, ASmallOperatorRoundsAsItsEngineDoes) {
  const Array one = array({1.0}, engine);
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  y = one + 1e-30;
  ASSERT_EQ(std::fesetround(FE_TONEAREST), 0);
  EXPECT_EQ(y.item<double>(), 1);
}

}  // namespace
}  // namespace plait::testing
