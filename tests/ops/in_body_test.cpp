// Operators that are called inside a body.

#include <cstdint>
#include <optional>

#include "engine/sweep.h"
#include "plait/ops.h"
#include "plait/storage.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(InBody);

std::vector<std::int64_t> ints(const Array& x) { return x.to_vector<std::int64_t>(); }

TEST_P(InBody, AnOperatorOnDeclaredArraysRunsBeforeLaterWork) {
  const Array x = ones({100'000}, DType::int64, engine);
  const Array y = zeros_like(x);
  Gate gate(engine, {writes(x)});
  engine.push({reads(x), writes(y)}, [=] { assign(y, x + ones_like(x)); });
  const Array z = y * 10;
  assign(x, x + 100);
  gate.open();
  EXPECT_THAT(ints(y), Each(2));
  EXPECT_THAT(ints(z), Each(20));
  EXPECT_EQ(static_cast<const Var&>(y).version(), 3);
}

TEST_P(InBody, PiecesOfALoopAndNodesOfAGraphDoTheSame) {
  const Array x = zeros({64}, DType::int64, engine);
  Graph graph(engine);
  graph.add({writes(x)}, [=](Context& context) {
    const Array step = ones_like(x);
    context.parallel_for(64, 4, [&](std::int64_t begin, std::int64_t end) {
      const Array part = slice(x, {begin, end});
      assign(part, part + slice(step, {begin, end}));
    });
  });
  for (int i = 0; i < 3; ++i) {
    graph.run();
    assign(x, x * 2);
  }
  EXPECT_THAT(ints(x), Each(14));
}

TEST_P(InBody, ItsOwnArraysCanBeReadAndOutliveIt) {
  const Array x = ones({3}, DType::int64, engine);
  Array kept;
  engine.push({reads(x), writes(a)}, [&] {
    kept = x * sum(x).item<std::int64_t>();
    EXPECT_THAT(ints(x), Each(1));
  });
  engine.wait(a);
  EXPECT_THAT(ints(kept + 1), Each(4));
}

TEST_P(InBody, AnOperatorOnAnUndeclaredArrayIsAnErrorThatChangesNothing) {
  const Array x = ones({2}, DType::int64, engine);
  const Array other = zeros({1, 2}, DType::int64, engine);
  const auto refusal = [&](AccessList accesses, Lane lane, auto body) {
    engine.push(accesses, body, {.lane = lane});
    return thrown_by<OpError>([&] { engine.wait_all(); });
  };
  for (const Lane lane : {Lane::compute, Lane::copy, Lane::blocking}) {
    EXPECT_THAT(refusal({reads(x)}, lane, [&] { assign(other, x); }),
                HasSubstr("declare that it writes the int64 array of shape (1, 2)"));
    EXPECT_THAT(refusal({reads(x)}, lane, [&] { (void)(x + other); }),
                HasSubstr("declare that it reads the int64 array of shape (1, 2) (input 2)"));
    EXPECT_THAT(refusal({reads(x)}, lane, [&] { x += 1; }), HasSubstr("declare that it writes"));
  }
  for (const Lane lane : {Lane::compute, Lane::copy})
    EXPECT_THAT(refusal({}, lane, [&] { (void)sum(x); }), HasSubstr("declare that it reads"));
  EXPECT_THAT(ints(x), Each(1));
  EXPECT_THAT(ints(other), Each(0));
}

TEST_P(InBody, ABlockingBodyMayUseAnArrayAsAnyThreadDoes) {
  const Array x = ones({2}, DType::int64, engine);
  engine.push({}, [&] { x += ones_like(x); }, {.lane = Lane::blocking});
  engine.wait_all();
  EXPECT_THAT(ints(x), Each(2));
}

TEST_P(InBody, AnOperatorOnADeclaredArrayNeverLeavesTheBody) {
  const Array x = ones({2}, DType::int64, engine);
  engine.push({reads(x)}, [&] {
    const Array made = zeros_like(x);
    engine.push({writes(made)}, [] {});
    (void)(x + made);
  });
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait_all(); }), HasSubstr("must run in the body"));
}

TEST_P(InBody, ADeclaredGeneratorIsDrawnFromInPushOrder) {
  Rng rng(7, engine);
  Rng alone = rng;
  std::vector<Array> drawn(20);
  for (Array& x : drawn) engine.push({writes(rng)}, [&] { x = rng.integers({3}, 0, 1000); });
  Rng copy = rng;
  const Array last = rng.integers({3}, 0, 1000);
  for (const Array& x : drawn) EXPECT_EQ(ints(x), ints(alone.integers({3}, 0, 1000)));
  EXPECT_EQ(ints(last), ints(alone.integers({3}, 0, 1000)));
  EXPECT_EQ(ints(last), ints(copy.integers({3}, 0, 1000)));
}

TEST_P(InBody, AGeneratorMustBeDeclaredOrMadeThere) {
  Rng rng(7, engine);
  const auto refusal = [&](auto body) {
    engine.push({}, body);
    return thrown_by<OpError>([&] { engine.wait_all(); });
  };
  EXPECT_THAT(refusal([&] { (void)rng.uniform({1}); }), HasSubstr("declare this generator"));
  EXPECT_THAT(refusal([&] { rng.seed(1); }), HasSubstr("declare this generator"));
  EXPECT_THAT(refusal([&] { (void)Rng(rng); }), HasSubstr("declare this generator"));
  Array drawn;
  engine.push({}, [&] { drawn = Rng(7, engine).integers({3}, 0, 1000); });
  engine.wait_all();
  EXPECT_EQ(ints(drawn), ints(rng.integers({3}, 0, 1000)));
}

TEST_P(InBody, AnArrayThatItHasPushedWorkOnIsOrderedAfterThat) {
  std::vector<std::int64_t> seen;
  const auto body = [&] {
    const Array made = zeros({2}, DType::int64, engine);
    engine.push({writes(made)}, [=] { assign(made, 5); });
    seen = ints(made + 1);
  };
  engine.push({writes(a)}, body, {.lane = Lane::blocking});
  engine.wait(a);
  EXPECT_THAT(seen, ElementsAre(6, 6));
}

TEST(InBodyOnThreads, AnArrayThatEscapesIsNeverRacedOn) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  for (int round = 0; round < 5; ++round) {
    std::promise<Array> escaped;
    const auto body = [&] {
      const Array made = zeros({100'000}, DType::int64, engine);
      escaped.set_value(made);
      for (int i = 0; i < 20; ++i) made += 1;
    };
    engine.push({}, body, {.lane = Lane::blocking});
    const Array made = escaped.get_future().get();
    const std::vector<std::int64_t> seen = ints(made);
    EXPECT_THAT(seen, Each(seen[0]));
    flip(made) += 100;
    engine.wait_all();
    EXPECT_THAT(ints(made), Each(120));
  }
}

TEST_P(InBody, OneThatAlwaysRunsCannotComputeFromAFailedInput) {
  const Array x = ones({3}, DType::int64, engine);
  const Array y = zeros_like(x);
  engine.push({writes(x)}, fails("no input"));
  engine.push({reads(x), writes(y)}, [=] { assign(y, x + 1); }, {.always = true});
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(y); }), HasSubstr("no input"));
  engine.push({overwrites(x)}, [=] { assign(x, 1), assign(x, x + 1); });
  EXPECT_THAT(ints(x), Each(2));
}

TEST_P(InBody, ChildrenAndResumedCoroutinesDoTheSame) {
  const Array x = ones({3}, DType::int64, engine);
  const Value<std::int64_t> step = engine.value<std::int64_t>(5);
  Gate gate(engine, {writes(step)});
  engine.push({writes(x)}, [&](Context& context) -> Task<> {
    const Array made = x * 2;
    const std::int64_t added = co_await step;
    TaskGroup(context).run([&] { assign(x, made + added); });
  });
  const Array later = x * 10;
  gate.open();
  EXPECT_THAT(ints(later), Each(70));
}

TEST_P(InBody, AFailureFollowsTheDataUntilItReachesADeclaredArray) {
  const Array x = ones({3}, DType::int64, engine);
  const Array y = zeros_like(x);
  Array kept;
  engine.push({reads(x), writes(a)}, [&] { kept = take(x, x * 7) + 1; });
  engine.push({reads(x), writes(y)}, [=] { assign(y, take(x, x * 9)); });
  engine.wait(a);
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(kept); }), HasSubstr("index 7"));
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(y); }), HasSubstr("index 9"));
  engine.wait_all();
}

TEST_P(InBody, ScratchAndTemporariesEndWithEachOperator) {
  const Array x = ones({10'000}, DType::float64, engine);
  engine.push({reads(x)}, [=] {
    const std::size_t before = memory_stats().live_bytes;
    for (int i = 0; i < 10; ++i) (void)argsort(x + 1);
    EXPECT_EQ(memory_stats().live_bytes, before);
  });
  engine.wait_all();
}

TEST_P(InBody, EachArrayOfALongListIsFound) {
  std::vector<Array> arrays;
  arrays.reserve(100);
  for (int i = 0; i < 100; ++i) arrays.push_back(full({1}, i, DType::int64, engine));
  engine.push({writes(arrays)}, [&] {
    for (const Array& x : arrays) assign(x, x * 2);
  });
  for (const Array& x : arrays) assign(x, x + 1);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(arrays[i].item<std::int64_t>(), 2 * i + 1);
}

}  // namespace
}  // namespace plait::testing
