// The parts of one array in parallel. The stress tool compares whole programs.

#include <cstdint>
#include <random>
#include <string>

#include "engine/sweep.h"
#include "plait/ops.h"

namespace plait::testing {
namespace {

using namespace std::chrono_literals;

class Tiled : public ::testing::Test {
 protected:
  Tiled() { engine.wait_all(); }

  bool ready(const Array& view) { return engine.wait_for(view, 0s); }
  bool failed(const Array& view) {
    return thrown_by([&] { engine.wait(view); }) != "nothing was thrown";
  }
  void spoil(const Array& view) { engine.push({writes(view)}, fails("spoiled")); }

  Engine engine{{.threads = 2, .schedule = Schedule::parallel}};
  const Array a = zeros({10, 12}, DType::int64, engine);
  Tiles t = tiles(a, {4, 4});
};

TEST_F(Tiled, TilesAreViewsAndTheLastAreSmaller) {
  EXPECT_EQ(t.grid(), (Shape{3, 3}));
  EXPECT_EQ(t(2, 1).shape(), (Shape{2, 4}));
  assign(t(-1, -1), 7);
  EXPECT_EQ(index(a, {8, 8}).item<std::int64_t>(), 7);
  EXPECT_EQ(sum(a).item<std::int64_t>(), 56);
  EXPECT_EQ(tiles(zeros({}, DType::int8, engine), {})().rank(), 0);
  EXPECT_EQ(tiles(zeros({0, 3}, DType::int8, engine), {2, 2}).grid(), (Shape{0, 2}));
}

TEST_F(Tiled, WhatCannotBeTiledIsRefusedWithTheCause) {
  EXPECT_THAT(thrown_by<IndexError>([&] { (void)t(3, 0); }), HasSubstr("no tile (3, 0)"));
  EXPECT_THAT(thrown_by<IndexError>([&] { (void)t(0); }), HasSubstr("needs 2 indices"));
  EXPECT_THAT(thrown_by<ValueError>([&] { (void)tiles(a, {4}); }), HasSubstr("each axis"));
  EXPECT_THAT(thrown_by<ValueError>([&] { (void)tiles(a, {4, 0}); }), HasSubstr("positive"));
  EXPECT_THAT(thrown_by<ValueError>([&] { (void)tiles(t(0, 0), {2, 2}); }), HasSubstr("slice"));
  EXPECT_THAT(thrown_by([&] { (void)tiles(a, {5, 5}); }), HasSubstr("already tiled"));
  EXPECT_EQ(tiles(transpose(a), {4, 4}).grid(), (Shape{3, 3}));  // The same tiles.
  EXPECT_THAT(thrown_by<ValueError>([&] { (void)tiles(empty({(1 << 20) + 1}, DType::int8), {1}); }),
              HasSubstr("the most is 1048576"));
}

TEST_F(Tiled, AViewWaitsForTheTilesThatItTouchesAndNoOthers) {
  Gate gate(engine, {writes(t(1, 1))});
  EXPECT_TRUE(ready(t(1, 0)));
  EXPECT_TRUE(ready(index(a, {{0, 4}})));
  EXPECT_FALSE(ready(index(a, {{0, 5}, {0, 5}})));  // A tile with its halo.
  EXPECT_FALSE(ready(a));
  EXPECT_FALSE(engine.wait_for(static_cast<const Var&>(t(0, 0)), 0s));
  EXPECT_EQ(t(0, 0).lease<std::int64_t>()[0], 0);
  gate.open();
}

TEST(Tiling, RandomViewsDependOnAllTheirTilesAndSlicesOnNoMore) {
  Engine engine({.schedule = Schedule::serial});
  std::mt19937 random(1);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % limit);
  };
  for (int round = 0; round < 200; ++round) {
    const Array whole = zeros({2 + below(5), 1 + below(5), 2 + below(6)}, DType::int64, engine);
    const Array tiled = round % 3 == 0 ? flip(swapaxes(whole, 0, 2), 1) : whole;
    const Tiles t = tiles(tiled, {1 + below(3), 1 + below(3), 1 + below(4)});
    const Array tile = t(below(t.grid()[0]), below(t.grid()[1]), below(t.grid()[2]));
    assign(tile, 1);
    const bool is_box = round % 2 == 0;
    Array view = is_box ? whole : reshape(whole, {whole.shape()[2], -1, 1});
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t start = below(view.shape()[axis]);
      view = slice(view, {start, start + 1 + below(6), is_box ? 1 : 1 + below(3)}, axis);
      if (below(3) == 0) view = flip(view, axis);
    }
    const auto shared = sum(view).item<std::int64_t>();

    Gate gate(engine, {writes(tile)});
    const bool waits = !engine.wait_for(view, 0s);
    EXPECT_TRUE(shared != 0 ? waits : !waits || !is_box) << round;
    gate.fail("spoiled");
    engine.push({overwrites(view)}, [] {});
    const bool healed = thrown_by([&] { engine.wait(tile); }) == "nothing was thrown";
    EXPECT_TRUE(shared != tile.size() ? !healed : healed || !is_box) << round;
    (void)thrown_by([&] { engine.wait_all(); });
  }
}

TEST_F(Tiled, ReadersOfTheWholeAndOfTilesDoNotWaitForEachOther) {
  Gate whole(engine, {reads(a)});
  Gate part(engine, {reads(t(0, 0))});
  Gate again(engine, {reads(a)});
  assign(t(2, 2), 1);
  EXPECT_FALSE(engine.wait_for(t(2, 2), 0s));
  whole.open();
  again.open();
  engine.wait(t(2, 2));
  part.open();
}

TEST_F(Tiled, ManyReadersOfTheWholeShareOneJoin) {
  Gate gate(engine, {writes(a)});
  engine.start_trace();
  for (int i = 0; i < 9; ++i) {
    const Array tile = t(i / 3, i % 3);
    engine.push({writes(tile)}, [tile] { tile += 1; });
  }
  for (int i = 0; i < 5; ++i)
    engine.push({reads(a)}, [&] { EXPECT_EQ(sum(a).item<std::int64_t>(), 120); });
  gate.open();
  engine.wait_all();
  const Trace trace = engine.stop_trace();
  EXPECT_THAT(trace.summary(), ::testing::ContainsRegex("\n +1 [ .0-9]+\".join"));
  // The writers lead to the first reader and to the join, and the join to the other four readers.
  EXPECT_EQ(std::ranges::count(trace.dot(), '>'), 9 + 9 + 4);
}

TEST_F(Tiled, TheEndOfTheHandleOrdersViewsAsOneAgain) {
  Gate gate(engine, {writes(t(1, 1))});
  const Array corner = t(0, 0);
  t = {};
  EXPECT_FALSE(ready(corner));
  t = tiles(a, {4, 4});
  EXPECT_TRUE(ready(corner));
  gate.open();
}

TEST_F(Tiled, ABodyGetsOnlyTheTilesThatItDeclared) {
  engine.push({reads(t(0, 0)), writes(t(0, 1))}, [&](Context& context) {
    EXPECT_NE(index(a, {{0, 4}, {2, 6}}).data<const std::int64_t>(context), nullptr);
    EXPECT_THAT(thrown_by([&] { (void)t(0, 0).data<std::int64_t>(context); }),
                HasSubstr("writes every tile"));
    EXPECT_THAT(thrown_by([&] { (void)a.data<const std::int64_t>(context); }),
                HasSubstr("reads every tile"));
    assign(t(0, 1), t(0, 0) + 3);
  });
  EXPECT_EQ(sum(a).item<std::int64_t>(), 48);
}

TEST_F(Tiled, AFailureStaysWithItsTilesUntilTheyAreOverwritten) {
  const Array first = t(0, 0);
  const Array second = t(0, 1);
  const Array other = t(2, 2);
  spoil(index(a, {0, {2, 6}}));
  other += 1;
  t = {};
  EXPECT_TRUE(failed(a));
  EXPECT_EQ(sum(other).item<std::int64_t>(), 8);
  assign(index(a, {{0, 4}, {0, 4}}), 5);
  EXPECT_FALSE(failed(first));
  EXPECT_TRUE(failed(second));
  engine.clear_failure(index(second, {0, 0}));
  EXPECT_FALSE(failed(a));
}

TEST_F(Tiled, AnEmptyViewNeitherHealsNorSpreadsAFailure) {
  const Array none = slice(a, {0, 0});
  spoil(t(0, 0));
  assign(none, 1);
  engine.push({overwrites(none)}, [] {});
  engine.clear_failure(none);
  EXPECT_TRUE(failed(t(0, 0)));
  EXPECT_FALSE(failed(t(1, 1)));
}

TEST_F(Tiled, TheWholeHasTheEarliestFailureThatIsLeft) {
  for (const int i : {2, 0, 1})
    engine.push({writes(t(i, i))}, fails("spoiled"), {.name = std::to_string(i)});
  for (const int i : {2, 0, 1}) {
    EXPECT_THAT(thrown_by([&] { engine.wait(a); }), HasSubstr('"' + std::to_string(i) + '"'));
    assign(t(i, i), 0);
  }
  EXPECT_FALSE(failed(a));
}

TEST(Tiling, AnOperatorFailsAllThatItWritesWhetherOrNotItFuses) {
  for (const bool pauses : {false, true}) {
    Engine engine({.schedule = Schedule::parallel});
    const Array a = ones({100'000}, DType::int64, engine);
    const Array b = ones_like(a);
    const Tiles of_a = tiles(a, {25'000});
    const Tiles of_b = tiles(b, {25'000});
    engine.push({writes(of_a(0))}, fails("spoiled"));
    {
      const Array doubled = slice(a, {0, 50'000}) * 2;
      if (pauses) (void)thrown_by([&] { engine.wait(doubled); });
      assign(slice(b, {0, 50'000}), doubled + 1);
    }
    assign(of_b(3), of_a(3) * 3);
    EXPECT_THAT(thrown_by([&] { engine.wait(of_b(1)); }), HasSubstr("spoiled"));
    EXPECT_THAT(of_b(2).to_vector<std::int64_t>(), Each(1));
    EXPECT_THAT(of_b(3).to_vector<std::int64_t>(), Each(3));
  }
}

TEST_F(Tiled, FailuresPassToTheTilesOfANewTiling) {
  spoil(t(0, 0));
  t = {};
  t = tiles(a, {3, 12});
  EXPECT_TRUE(failed(t(1, 0)));
  EXPECT_FALSE(failed(t(2, 0)));

  const Array b = zeros({8}, DType::int64, engine);
  spoil(b);
  const Tiles halves = tiles(b, {4});
  assign(halves(0), 1);
  EXPECT_FALSE(failed(halves(0)));
  EXPECT_TRUE(failed(halves(1)));
}

TEST_F(Tiled, AnOperatorIsOneOperationAndOneWrite) {
  Gate gate(engine, {writes(t(0, 0))});
  const std::uint64_t version = static_cast<const Var&>(a).version();
  engine.start_trace();
  const Array top = slice(a, {0, 8});
  top += 2;
  EXPECT_EQ(static_cast<const Var&>(a).version(), version + 1);
  EXPECT_FALSE(ready(t(1, 2)));
  EXPECT_TRUE(ready(t(2, 0)));
  gate.open();
  engine.wait_all();
  EXPECT_THAT(engine.stop_trace().summary(), HasSubstr("1 operation"));
}

TEST_F(Tiled, AnInputThatOverlapsTheOutputIsReadFirst) {
  const Array row = arange(100'000, DType::int64, engine);
  const Tiles parts = tiles(row, {30'000});
  Gate gate(engine, {writes(row)});
  assign(slice(row, {1}), slice(row, {0, -1}) * 1);
  gate.open();
  EXPECT_EQ(index(row, {30'001}).item<std::int64_t>(), 30'000);
}

TEST_F(Tiled, OperatorsOnOneTapeWaitOnlyForTheirOwnTiles) {
  const Array u = ones({100'000}, DType::int64, engine);
  Tiles halves = tiles(u, {50'000});
  const Array first = halves(0);
  const Array second = halves(1);
  Gate gate(engine, {writes(first)});
  first += 1;
  const Array doubled = second * 2;
  halves = {};
  EXPECT_THAT(doubled.to_vector<std::int64_t>(), Each(2));
  gate.open();
}

TEST_F(Tiled, AWriteAfterAnOperatorDoesNotReachItsResult) {
  const Array input = ones_like(a);
  Gate gate(engine, {writes(input)});
  const Array doubled = input * 2;
  input += 10;
  assign(a, doubled);
  gate.open();
  EXPECT_THAT(a.to_vector<std::int64_t>(), Each(2));
}

TEST_F(Tiled, GraphsNameTheWholeArray) {
  Graph graph(engine);
  const Array left = t(0, 0);
  const Array right = t(0, 1);
  graph.add({writes(left)}, [=] { left += 1; });
  graph.add({reads(a), writes(right)}, [=, this] { assign(right, sum(a)); });
  t = {};
  t = tiles(a, {1, 1});
  graph.run();
  EXPECT_THAT(right.to_vector<std::int64_t>(), Each(16));
}

}  // namespace
}  // namespace plait::testing
