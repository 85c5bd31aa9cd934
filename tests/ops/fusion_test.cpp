// What fusion saves, and what it must leave as it was. The stress tool compares the bits.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cfenv>
#include <cstdint>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "plait/engine/detail/built_in.h"
#include "plait/ops.h"
#include "plait/ops/detail/cast.h"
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

  Fusion() {
    detail::stop_idle_timer(engine);
    engine.wait_all();
  }

  /// The summary of a trace of `work`.
  std::string traced(const auto& work) {
    engine.start_trace();
    work();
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
    EXPECT_EQ(memory_stats().reserved_bytes - reserved, 0);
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
  EXPECT_EQ(static_cast<const Var&>(x).version(), 3);
}

TEST_F(Fusion, AResultThatIsKeptIsStored) {
  Array kept;
  EXPECT_THAT(traced([&] { y = (kept = x + 1) * 2; }), HasSubstr("add+multiply"));
  EXPECT_THAT(values(kept), Each(3));
  EXPECT_THAT(values(y), Each(6));
}

TEST_F(Fusion, NamedTemporariesOfALongFunctionTakeNoMemory) {
  const std::size_t live = memory_stats().live_bytes;
  Gate gate(engine, {writes(x)});
  {
    std::vector<Array> named = {x};
    for (int i = 0; i < 1000; ++i) named.push_back(named.back() + 1);
    y = named.back();
  }
  std::size_t at_the_end = 0;
  engine.push({reads(y)}, [&] { at_the_end = memory_stats().live_bytes; });
  EXPECT_EQ(memory_stats().reserved_bytes, array_bytes);
  gate.open();
  engine.wait_all();
  EXPECT_EQ(at_the_end - live, array_bytes);
  EXPECT_THAT(values(y), Each(1002));
}

TEST_F(Fusion, ATapeEndsAtItsLength) {
  y = x;
  const std::string summary = traced([&] {
    for (int i = 0; i < 4097; ++i) y = -y;
  });
  EXPECT_THAT(summary, HasSubstr("\"negative\""));
  EXPECT_THAT(values(y), Each(-2));
}

TEST_F(Fusion, ATapeKeepsFewDroppedInputsAlive) {
  constexpr std::int64_t length = 1 << 20;
  Array total = zeros({length}, DType::float64, engine);
  const std::vector<double> ones(length, 1);
  const std::size_t live = memory_stats().live_bytes;
  std::size_t most = 0;
  for (int i = 0; i < 60; ++i) {
    total += array(ones, engine);
    most = std::max(most, memory_stats().live_bytes - live);
  }
  EXPECT_LE(most, 30 * sizeof(double) * length);
  EXPECT_THAT(values(total), Each(60));
}

TEST_F(Fusion, ATapeNoticesInputsThatAreDroppedAfterItHasNamedThem) {
  constexpr std::int64_t length = 2 << 20;
  constexpr std::size_t count = 16;
  std::vector<Array> parts(count);
  for (Array& part : parts) part = ones({length}, DType::float64, engine);
  engine.wait_all();
  const std::string summary = traced([&] {
    Array total = zeros({}, DType::float64, engine);
    for (const Array& part : parts) total = total + sum(part);
    for (Array& part : parts) part = part / total;
  });
  EXPECT_THAT(summary, Not(HasSubstr("divide+divide+divide+divide+divide+divide+divide")));
  EXPECT_THAT(summary, HasSubstr("divide+divide"));
  EXPECT_THAT(values(parts.back()), Each(1.0 / (count * length)));
}

TEST_F(Fusion, ATimeLoopWithBoundariesGivesTheBitsOfItsOperatorsRunSingly) {
  const auto solve = [&](bool singly) {
    Array u = Rng(1, engine).uniform({700, 90});
    const auto part = [&](std::int64_t row, std::int64_t column) {
      return slice(slice(u, {row, row + 698}), {column, column + 88}, 1);
    };
    const auto statement = [&](const Array& target, const Array& value) {
      assign(target, value);
      if (singly) engine.wait_all();
    };
    for (int i = 0; i < 50; ++i) {
      statement(part(1, 1), (part(0, 1) + part(2, 1) + part(1, 0) + part(1, 2)) * 0.25);
      statement(slice(u, {0, 1}, 1), slice(u, {1, 2}, 1));
      statement(slice(u, {-1}), slice(u, {-2, -1}) * 2);
      statement(slice(u, {0, 1}), i % 10 == 0 ? slice(u, {-2, -1}) : slice(u, {1, 2}));
    }
    return values(u);
  };
  EXPECT_EQ(solve(false), solve(true));
}

TEST_F(Fusion, ArithmeticInRegistersKeepsTheBitsAlsoOfNaNs) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t width : {33, 50, 64, 97, 129, 200, 1300}) {
      const auto compute = [&](bool singly) {
        const auto step = [&](Array result) {
          if (singly) engine.wait_all();
          return result;
        };
        const Shape shape = {40'000 / width, width + 1};
        const Array all = astype(Rng(1, engine).uniform(shape, {.low = -0.004}), dtype);
        const Array a = slice(sqrt(all), {1}, 1);  // NaNs of either sign.
        const Array b = slice(-sqrt(all), {1}, 1);
        const Array column = slice(all, {0, 1}, 1);
        Array running = step(a + b * 3);
        running = step(2 - running);
        running = step(column / running);
        running = step(b * running);
        running = step(running - a);
        running = step(running / 7);
        a += std::exchange(running, {});
        std::string bytes(detail::byte_size(a), ' ');
        const detail::ReadingTurn turn(a, "test");
        detail::gather(bytes.data(), dtype, a);
        return bytes;
      };
      EXPECT_TRUE(compute(false) == compute(true)) << dtype << ' ' << width;
    }
  }
}

TEST_F(Fusion, ArithmeticInRegistersKeepsTheBitsInRowsThatAreReducedOrReversed) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t width : {32, 47, 64, 300, 777}) {
      const auto compute = [&](bool singly, double low, double scale) {
        const auto step = [&](Array result) {
          if (singly) engine.wait_all();
          return result;
        };
        const Array a =
            step(astype(Rng(1, engine).uniform({80'000 / width, width}, {.low = low}), dtype));
        const Array row = step(slice(a, {0, 1}) * scale);
        Array running = step(pow(step(sqrt(a)), 2));
        running = step(abs(step(-step(running - row))));
        running = step(square(step(running * running)));
        running = step(step(running / step(max(a, 1, {.keepdims = true}))) + row);
        running = step(step(flip(std::exchange(running, {}), 1) * 3) - a);
        running = step(step(running + 1) * step(sum(running, 1, {.keepdims = true})));
        running = step(step(flip(running, 1) - running) + 1);
        assign(a, step(step(flip(a, 1) * 2) + std::exchange(running, {})));
        std::string bytes(detail::byte_size(a), ' ');
        const detail::ReadingTurn turn(a, "test");
        detail::gather(bytes.data(), dtype, a);
        return bytes;
      };
      // With no NaN, with a few, and with infinities.
      for (const auto& [low, scale] : {std::pair(0.0, 1.0), {-1e-4, 1.0}, {0.0, 1e10}}) {
        EXPECT_TRUE(compute(false, low, scale) == compute(true, low, scale))
            << dtype << ' ' << width << ' ' << low << ' ' << scale;
      }
    }
  }
}

TEST_F(Fusion, ThreadsThatOnlyReadAnArrayKeepTheirTapesOpen) {
  const std::string summary = traced([&] {
    const Array doubled = x * 2;
    std::thread([&] { EXPECT_THAT(values(x + 1), Each(3)); }).join();
    y = -doubled;
  });
  EXPECT_THAT(summary, HasSubstr("multiply+negative"));
}

TEST_F(Fusion, AnOperatorThatCannotFuseDoesNotEndTheTape) {
  const Array column = ones({500, 1}, DType::float64, engine);
  EXPECT_THAT(traced([&] { y = -matmul(x + 1, column); }), HasSubstr("add, matmul, negative"));
  EXPECT_THAT(values(y), Each(-1500));
}

TEST_F(Fusion, ATapeEndsOnceOtherWorkUsesItsResults) {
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

TEST(IdleTimer, WorkAdvancesWithNobodyWaitingOrPushing) {
  Engine engine({.schedule = Schedule::parallel});
  const Array y = full({400, 500}, 2.0, {}, engine) + 1;
  while (engine.stats().run == 0) std::this_thread::yield();
  EXPECT_THAT(y.to_vector<double>(), Each(3));
}

TEST_F(Fusion, APushStartsTheTapeThatItNeeds) {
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
