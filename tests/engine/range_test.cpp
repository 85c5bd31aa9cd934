// Accesses of ranges.

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <ranges>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Ranges);

static_assert(std::ranges::random_access_range<Elements<int>> &&
              std::ranges::sized_range<Elements<int>> &&
              std::same_as<std::ranges::range_reference_t<Elements<const int>>, const int&>);

constexpr auto sum = [](const auto& all) { return std::accumulate(all.begin(), all.end(), 0); };
constexpr auto listed = [](const auto& all) { return std::vector(all.begin(), all.end()); };

std::vector<Value<int>> count_down(Engine& engine, int from) {
  std::vector<Value<int>> made;
  for (int n = from; n != 0; --n) made.push_back(engine.submit([n] { return n; }));
  return made;
}

TEST_P(Ranges, ABodyGetsOneArgumentForARangeOfValues) {
  const std::vector<Value<int>> parts = count_down(engine, 100);
  EXPECT_EQ(engine.submit(sum, reads(parts)).get(), 5050);
  EXPECT_EQ(engine.submit(sum, reads(std::span(parts).first(0))).get(), 0);
  engine.submit([](Context&, Elements<int> all, int& last) { std::ranges::sort(all), last = -1; },
                writes(std::span(parts).first(3)), writes(parts[3]));
  EXPECT_THAT(engine.submit(listed, reads(parts | std::views::take(5))).get(),
              ElementsAre(98, 99, 100, -1, 96));
}

TEST_P(Ranges, AnyRangeWillDoEvenOneThatMakesItsHandles) {
  const std::map<int, Value<int>> named = {{1, engine.value(10)}, {2, engine.value(20)}};
  EXPECT_EQ(engine.submit(sum, reads(named | std::views::values)).get(), 30);
  auto made = std::views::iota(1, 5) | std::views::filter([](int n) { return n != 2; }) |
              std::views::transform([&](int n) { return engine.value(n); });
  EXPECT_EQ(engine.submit(sum, reads(made)).get(), 8);
}

TEST_P(Ranges, RangesOfVarsGoInAnyAccessList) {
  const std::list<Var> both = {a, b};
  std::string order;
  Gate gate(engine, writes(both));
  engine.push({reads(both), writes(c)}, [&] { order += '1'; });
  Graph graph(engine);
  graph.add({commutes(both)}, [&] { order += '2'; });
  graph.run();
  const Value<void> last = engine.submit([&] { order += '3'; }, overwrites(both));
  EXPECT_FALSE(engine.wait_for(c, 0s));
  gate.open();
  const Lease lease = engine.acquire({reads(std::array{last})});
  EXPECT_EQ(order, "123");
  EXPECT_EQ(b.version(), 3);
}

TEST_P(Ranges, FailuresFollowEachElement) {
  const std::vector<Value<int>> parts = count_down(engine, 3);
  const std::vector<Value<int>> kept = count_down(engine, 2);
  engine.push({writes(parts[1])}, fails("bad part"));
  const auto total = engine.submit([](const auto& all, auto&) { return sum(all); }, reads(parts),
                                   if_run(commutes(kept)));
  EXPECT_THAT(thrown_by<OpError>([&] { total.get(); }), HasSubstr("bad part"));
  EXPECT_EQ(kept[0].get(), 2);
  (void)parts[0].take();
  engine.submit([](auto& all) { all[1] = 7; }, overwrites(parts));
  EXPECT_THAT(engine.submit(listed, reads(parts)).get(), ElementsAre(0, 7, 1));
  EXPECT_THAT(thrown_by([&] { engine.submit(sum, reads(std::vector<Value<int>>(1))); }),
              HasSubstr("the variable is empty"));
}

TEST_P(Ranges, EachElementOfAReductionHasItsOwnPart) {
  const std::vector<Value<int>> counts = {engine.value(0), engine.value(100)};
  const std::vector<Value<int>> most = {engine.value(0)};
  for (int i = 1; i <= 10; ++i) {
    engine.submit([i](auto& parts, auto& largest) { parts[i % 2] += i, largest[0] = i % 7; },
                  reduces(counts, std::plus{}), reduces(most, std::ranges::max, 0));
  }
  EXPECT_THAT(engine.submit(listed, reads(counts)).get(), ElementsAre(30, 125));
  EXPECT_EQ(most[0].get(), 6);
}

TEST_P(Ranges, ATaskKeepsItsRange) {
  const auto total = engine.submit(
      [&](const Elements<const int>& all) -> Task<int> {
        const Value<int> more = engine.submit({.lane = Lane::blocking}, [] { return 4; });
        const int extra = co_await more;
        co_return extra + sum(all);
      },
      reads(count_down(engine, 3)));
  EXPECT_EQ(total.get(), 10);
}

}  // namespace
}  // namespace plait::testing
