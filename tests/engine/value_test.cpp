// Values, results and reductions.

#include <bit>
#include <functional>
#include <map>
#include <unordered_set>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Results);

int twice(const int& n) { return 2 * n; }

TEST_P(Results, ABodyGetsAnArgumentForEachValueAndGivesOne) {
  const Value<std::string> text = engine.value(std::string("a b c"), "text");
  const Value<int> words = engine.submit(
      [](const std::string& s) { return static_cast<int>(std::ranges::count(s, ' ')) + 1; },
      reads(text));
  const std::vector<Access> more = {writes(b), reads(c)};
  const Value<void> noted = engine.submit(
      {.name = "note"},
      [](Context& context, std::string& s, const int& n) {
        s += ' ' + std::string(context.name()) + std::to_string(n);
      },
      writes(a), writes(text), more, reads(words));
  EXPECT_EQ(engine.submit(twice, reads(words)).get(), 6);
  EXPECT_EQ(text.get(), "a b c note3");
  noted.get();
  EXPECT_EQ(b.version(), 1);
  EXPECT_EQ(text.name(), "text");
}

TEST_P(Results, AValueGoesWhereverAVarDoes) {
  const Value<int> n = engine.value(1);
  Gate gate(engine, {writes(n), Access(n, Mode::read)});
  EXPECT_FALSE(engine.wait_for(n, 0s));
  EXPECT_THAT(engine.explain(n), HasSubstr("gate"));
  const Value<int> after = engine.submit([] { return 7; }, reads(n.var()));
  gate.open();
  EXPECT_EQ(after.get(), 7);
  EXPECT_EQ((std::unordered_set<Var>{a, b, a, n, n.var()}.size()), 3);
  EXPECT_EQ((std::unordered_set<Value<int>>{n, after, n}.size()), 2);
}

TEST_P(Results, GetWaitsForWritersButNotForReaders) {
  const Value<int> small = engine.value(1);
  const Value<std::string> large = engine.value(std::string("x"));
  engine.submit([](int& n, std::string& s) { ++n, s += 'y'; }, writes(small), commutes(large));
  Gate reader(engine, {reads(small), reads(large)});
  EXPECT_EQ(small.get(), 2);
  EXPECT_EQ(large.get(), "xy");
  reader.open();
}

TEST_P(Results, GetNeverSeesHalfOfAnotherThreadsWrite) {
  const auto pair = engine.value(std::array{0, 0});
  on_threads(4, [&](int) {
    for (int i = 0; i < 200; ++i) {
      engine.submit([](std::array<int, 2>& both) { ++both[0], ++both[1]; }, writes(pair));
      const std::array<int, 2> seen = pair.get();
      ASSERT_EQ(seen[0], seen[1]);
      ASSERT_GT(seen[0], i);
    }
  });
}

TEST_P(Results, TakeMovesTheDataOutAndAnOverwriteFillsItAgain) {
  const auto owned = engine.submit([] { return std::make_unique<int>(5); });
  EXPECT_EQ(*owned.take(), 5);
  EXPECT_THAT(thrown_by([&] { (void)owned.take(); }), HasSubstr("the value is empty"));
  const auto reader = engine.submit([](const std::unique_ptr<int>&) { FAIL(); }, reads(owned));
  EXPECT_THAT(thrown_by<OpError>([&] { reader.get(); }), HasSubstr("the value is empty"));
  engine.submit([](std::unique_ptr<int>& p) { p = std::make_unique<int>(6); }, overwrites(owned));
  EXPECT_EQ(*owned.take(), 6);
}

TEST_P(Results, DataLastsUntilItsLastOperation) {
  auto data = std::make_shared<int>(3);
  Gate gate(engine, {writes(a)});
  const auto copy = engine.submit([](const auto& shared) { return *shared; },
                                  reads(engine.value(data)), reads(a));
  engine.submit([=] { return data; });
  for (int i = 0; i < 100; ++i) engine.submit([i] { return i; }, reads(a));
  EXPECT_GT(data.use_count(), 1);
  gate.open();
  engine.wait_all();
  EXPECT_EQ(data.use_count(), 1);
  EXPECT_EQ(copy.get(), 3);
}

TEST_P(Results, AFailureReachesGetWithItsLineAndThenCountsAsReported) {
  const auto line = std::source_location::current().line() + 1;
  const auto bad = engine.submit([]() -> int { throw std::runtime_error("no"); }, reads(a));
  try {
    engine.submit(twice, reads(bad)).get();
    FAIL();
  } catch (const OpError& error) {
    EXPECT_EQ(error.site().line(), line);
  }
  engine.wait_all();
}

TEST_P(Results, AHandlerReportsTheFailureThatItTakes) {
  const Value<void> bad = engine.submit(fails("no"));
  const auto handle = [](Context& context) { return context.take_failure() != nullptr; };
  EXPECT_TRUE(engine.submit({.always = true}, handle, reads(bad)).get());
  engine.wait_all();
}

TEST_P(Results, MisuseIsNamed) {
  EXPECT_THAT(thrown_by([] { Value<int>().get(); }), HasSubstr("get: the value's handle is empty"));
  EXPECT_THAT(thrown_by([&] { engine.submit(twice, reads(Value<int>())); }), HasSubstr("is empty"));
  const Value<int> n = engine.value(1);
  EXPECT_THAT(thrown_by<OpError>([&] { engine.submit([=] { return n.get(); }).get(); }),
              HasSubstr("get: cannot wait inside a compute"));
}

TEST(Result, OutlivesItsEngine) {
  Value<std::string> kept;
  {
    Engine engine;
    kept = engine.submit([] { return std::string("still here"); });
  }
  EXPECT_EQ(kept.get(), "still here");
}

PLAIT_SWEEP(SharedState);

TEST_P(SharedState, AnOperationThatNeverRanSparesWhatAsksForThat) {
  const auto cache = engine.value(std::map<int, int>());
  const auto store = [](std::map<int, int>& map) { ++map[0]; };
  const std::stop_source stop;
  stop.request_stop();
  engine.push({writes(a)}, fails("no input"));
  const auto cancelled = engine.submit({.stop = stop.get_token()}, store, if_run(commutes(cache)));
  engine.submit(store, if_run(commutes(cache)), reads(a), writes(b));
  engine.push({reads(a), if_run(writes(c)), reads(c)}, [] {});
  engine.submit(store, if_run(commutes(cache)));
  EXPECT_EQ(cache.get().at(0), 1);
  engine.wait(c);
  EXPECT_THROW(cancelled.get(), OpError);
  EXPECT_THROW(engine.wait(b), OpError);

  engine.push({if_run(commutes(cache))}, fails("half done"));
  EXPECT_THAT(thrown_by<OpError>([&] { cache.get(); }), HasSubstr("half done"));
}

TEST_P(SharedState, EachRunningThreadHasAnIndexOfItsOwn) {
  std::vector<int> counts(static_cast<std::size_t>(engine.workers()));
  for (int i = 0; i < 3000; ++i) {
    engine.push({}, [&](Context& context) {
      context.parallel_for(2, 1,
                           [&](std::int64_t, std::int64_t) { ++counts.at(context.worker()); });
    });
  }
  engine.wait_all();
  EXPECT_EQ(std::reduce(counts.begin(), counts.end()), 6000);
  const auto index = engine.submit({.lane = Lane::blocking}, &Context::worker);
  EXPECT_THAT(thrown_by<OpError>([&] { index.get(); }), HasSubstr("only a thread that runs"));
}

TEST_P(SharedState, AWaitForEverythingCanTimeOut) {
  Gate gate(engine, {});
  engine.push({}, fails("no"));
  EXPECT_FALSE(engine.wait_all_for(1ms));
  gate.open();
  EXPECT_THROW((void)engine.wait_all_for(1h), OpError);
  EXPECT_TRUE(engine.wait_all_for(0s));
}

PLAIT_SWEEP(Frames);

TEST_P(Frames, ARunGivesItsEarliestFailureAndOneCallHealsTheGraph) {
  int frame = 0;
  Graph graph(engine);
  graph.add({writes(a)}, [&] { ++frame; });
  graph.add({reads(a)}, [&] { frame == 2 ? fails("first")() : void(); });
  graph.add({reads(a), writes(b)}, [&] { frame == 2 ? fails("second")() : void(); });
  const Value<void> good = graph.submit();
  const Value<void> bad = graph.submit();
  const Value<void> skipped = graph.submit();
  graph.clear_failure();
  const Value<void> healed = graph.submit();
  good.get();
  EXPECT_THAT(thrown_by<OpError>([&] { bad.get(); }), HasSubstr("first"));
  EXPECT_THAT(thrown_by<OpError>([&] { skipped.get(); }), HasSubstr("second"));
  healed.get();
  EXPECT_EQ(frame, 4);
  engine.wait_all();
}

TEST_P(Frames, AStopEndsOneRunOnly) {
  const std::stop_source stop;
  const std::stop_source never;
  int later = 0;
  bool seen = false;
  Graph graph(engine);
  graph.add({writes(a)}, [&](Context& context) {
    stop.request_stop();
    seen = context.stop_requested();
  });
  graph.add({reads(a), if_run(writes(b))}, [&] { ++later; }, {.stop = never.get_token()});
  EXPECT_THAT(thrown_by<OpError>([&] { graph.submit(stop.get_token()).get(); }),
              HasSubstr("cancelled"));
  EXPECT_TRUE(seen && later == 0);
  graph.submit().get();
  EXPECT_TRUE(!seen && later == 1);
}

PLAIT_SWEEP(Reducing);

TEST_P(Reducing, GivesTheBitsOfASerialLoop) {
  const Value<double> total = engine.value(0.0);
  double expected = 0;
  for (int i = 1; i < 5000; ++i) {
    const double term = (i % 3 == 0 ? -1e9 : 1.0) / i;
    expected += term;
    engine.submit([term](double& part) { part += term; }, reduces(total, std::plus{}));
  }
  EXPECT_EQ(std::bit_cast<std::uint64_t>(total.get()), std::bit_cast<std::uint64_t>(expected));
}

TEST_P(Reducing, ABodyDoesNotWaitForTheValueButItsPartDoes) {
  const Value<std::string> text = engine.value(std::string("<"));
  const Value<int> most = engine.value(0);
  const auto append = [](std::string& whole, const std::string& part) { whole += part; };
  Gate gate(engine, {writes(a)});
  std::latch ran(1);
  engine.submit([](std::string& part) { part += 'a'; }, reduces(text, append, "."), reads(a));
  const Value<std::string> between = engine.submit([](auto s) { return s; }, reads(text));
  engine.submit([&](std::string& part, int& n) { part += 'b', n = 9, ran.count_down(); },
                reduces(text, append, ","), reduces(most, std::ranges::max, 0));
  EXPECT_FALSE(engine.wait_for(text, 0s));
  ran.wait();
  gate.open();
  EXPECT_EQ(text.get(), "<.a,b");
  EXPECT_EQ(between.get(), "<.a");
  EXPECT_EQ(most.get(), 9);
}

TEST_P(Reducing, MayStandBesideAnyOtherAccess) {
  const Value<int> total = engine.value(0);
  const auto one = [](int& part) { part = 1; };
  for (int i = 0; i < 50; ++i) {
    engine.submit(one, reduces(total, std::plus{}), commutes(a));
    engine.submit({.always = true}, one, reduces(total, std::plus{}));
    engine.submit({.lane = Lane::blocking}, one, reduces(total, std::plus{}));
    engine.submit([](int& part) -> Task<> { co_return void(part = 1); },
                  reduces(total, std::plus{}));
  }
  engine.submit([](int& part, const int& whole) { part = whole; }, reduces(total, std::plus{}),
                reads(total));
  EXPECT_EQ(total.get(), 400);
}

TEST_P(Reducing, TheFirstBodyOrCombinerToThrowFailsTheValue) {
  const Value<int> x = engine.value(0);
  const Value<int> y = engine.value(0);
  Gate gate(engine, {writes(a)});
  engine.submit([](int&) { fails("first")(); }, reduces(x, std::plus{}), reads(a));
  engine.submit([](int&) { fails("second")(); }, reduces(x, std::plus{}));
  engine.submit([](int&) {}, reduces(y, [](int&, int) { fails("combiner")(); }, 0));
  gate.open();
  EXPECT_THAT(thrown_by<OpError>([&] { x.get(); }), HasSubstr("first"));
  EXPECT_THAT(thrown_by<OpError>([&] { y.get(); }), HasSubstr("combiner"));
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait_all(); }), HasSubstr("second"));
}

TEST_P(Reducing, ASkippedBodyFailsTheValueUnlessThatIsSpared) {
  const Value<int> spared = engine.value(5);
  const Value<int> failed = engine.value(5);
  engine.push({writes(a)}, fails("no input"));
  engine.submit([](int&, int&) { FAIL(); }, if_run(reduces(spared, std::plus{})),
                reduces(failed, std::plus{}), reads(a));
  EXPECT_EQ(spared.get(), 5);
  EXPECT_THAT(thrown_by<OpError>([&] { failed.get(); }), HasSubstr("no input"));
}

TEST(Reduction, TheEnginesEndFailsOneThatWaitsOrHasRun) {
  Value<int> cache;
  std::optional<Gate> gate;
  ::testing::internal::CaptureStderr();
  {
    Engine engine;
    cache = engine.value(0);
    const Value<int> total = engine.value(0);
    const Var never = engine.var();
    gate.emplace(engine, AccessList{writes(total), writes(never)});
    engine.submit([](int&, int& n) { n = -1; }, reduces(total, std::plus{}), if_run(writes(cache)));
    engine.submit(
        {.lane = Lane::blocking}, [&engine, never](int&) { engine.wait(never); },
        reduces(total, std::plus{}));
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_THROW(cache.get(), OpError);
}

}  // namespace
}  // namespace plait::testing
