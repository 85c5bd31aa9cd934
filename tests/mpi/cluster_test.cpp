#include <malloc.h>

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <tuple>

#include "mpi/ranks.h"

namespace plait::testing {
namespace {

/// It counts its journeys from and to this rank, and its instances here. It cannot be copied.
struct Traveller {
  static inline std::atomic<int> departures = 0;
  static inline std::atomic<int> arrivals = 0;

  explicit Traveller(int its_number) : number(std::make_unique<int>(its_number)) {}

  static std::shared_ptr<int>& census() {
    static auto token = std::make_shared<int>();
    return token;
  }
  static long present() { return census().use_count() - 1; }

  std::unique_ptr<int> number;
  std::shared_ptr<int> counted = census();
};

}  // namespace
}  // namespace plait::testing

template <>
struct plait::mpi::Codec<plait::testing::Traveller> {
  static int pack(const testing::Traveller& traveller) {
    if (*traveller.number < 0) throw std::range_error("it will not go");
    ++testing::Traveller::departures;
    return *traveller.number;
  }
  static testing::Traveller unpack(int number) {
    ++testing::Traveller::arrivals;
    return testing::Traveller(number);
  }
};

namespace plait::testing {
namespace {

struct Cluster : OnCluster {
  void TearDown() override { cluster.wait_all(); }

  mpi::Value<Traveller> traveller(int owner, int number) {
    return cluster.value(owner, [number] { return Traveller(number); });
  }
  void visit(const mpi::Value<Traveller>& value) {
    cluster.submit([](const Traveller&) {}, reads(value), mpi::on(last));
  }
  /// From all ranks, since the last call.
  int departures() {
    cluster.wait_all();
    int count = Traveller::departures.exchange(0);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, world());
    return count;
  }
  /// `value` comes back from the last rank's own copy.
  template <class T>
  void expect_round_trip(const T& value) {
    const auto there =
        cluster.submit([](const T& x) { return x; }, reads(on(0, value)), mpi::on(last));
    EXPECT_TRUE(there.get() == value);
  }

  int apart = size > 1 ? 1 : 0;
};

TEST_F(Cluster, AnOperationRunsWhereItsFirstOutputOrElseItsFirstInputLives) {
  const auto a = cluster.value(0, [&] { return rank; });
  const auto b = cluster.value(last, [&] { return rank; });
  const auto here = [&](const auto&...) { return rank; };
  EXPECT_THAT((std::array{a.get(), b.get()}), ElementsAre(0, last));
  EXPECT_EQ(cluster.submit(here, reads(a), writes(b)).get(), last);
  EXPECT_EQ(cluster.submit(here, reads(b), overwrites(a), writes(b)).get(), 0);
  EXPECT_EQ(cluster.submit(here, reads(b), reads(a)).owner(), last);
  EXPECT_EQ(cluster.submit(here, reduces(a, std::plus()), reads(b)).get(), last);
  EXPECT_EQ(cluster.submit({.name = "named"}, here, writes(a), mpi::on(last)).get(), last);
}

TEST_F(Cluster, OtherOutputsGoBackToTheirOwners) {
  const auto a = on(0, 1);
  const auto b = on(1, 2);
  const auto c = on(2, Ints(3));
  const auto d = on(3, 0);
  const auto body = [](int& x, int& y, Ints& list, int& total) {
    std::swap(x, y);
    list.at(2) = x;
    total = x + y;
  };
  cluster.submit(body, writes(a), commutes(b), overwrites(c), overwrites(d));
  EXPECT_THAT((std::array{a.get(), b.get(), d.get()}), ElementsAre(2, 1, 3));
  EXPECT_THAT(c.get(), ElementsAre(0, 0, 2));
}

TEST_F(Cluster, BodiesMayTakeAContextSuspendOrGiveNoResult) {
  const auto a = on(0, 1);
  const auto done = cluster.submit(
      {.name = "abc"},
      [](Context& context, int& x) { x = static_cast<int>(context.name().size()); }, writes(a));
  const auto later = cluster.submit([](const int& x) -> Task<int> { co_return x; }, reads(done),
                                    reads(a), mpi::on(last));
  EXPECT_EQ(later.get(), 3);
}

TEST_F(Cluster, AReductionHasTheBitsOfASerialLoop) {
  const auto sum = on(0, 0.0F);
  float expected = 0;
  for (int i = 1; i < 50; ++i) {
    const float term = 1.0F / static_cast<float>(i);
    cluster.submit([](float x, float& part) { part = x; }, reads(on(i, term)),
                   reduces(sum, std::plus()));
    expected += term;
  }
  EXPECT_EQ(sum.get(), expected);
}

TEST_F(Cluster, ValuesOfEveryKindTravel) {
  struct Point {
    explicit Point(double at) : x(at) {}
    bool operator==(const Point&) const = default;
    double x;
  };
  expect_round_trip(Point(1.5));
  expect_round_trip(std::array<int, 1000>{4, 5});
  expect_round_trip(std::string());
  expect_round_trip(std::string(5000, 'x'));
  expect_round_trip(std::vector{true, false, true});
  expect_round_trip(std::vector<std::vector<std::string>>{{"a", ""}, {}, {"bc"}});
  expect_round_trip(std::tuple(1, std::pair(std::string("one"), std::vector{Point(2)})));
  EXPECT_EQ(*traveller(last, 3).get().number, 3);
}

TEST_F(Cluster, ArraysTravelAndBodiesUseOperatorsOnThem) {
  const auto a =
      cluster.value(0, [&] { return transpose(reshape(arange(4, DType::int64, engine), {2, 2})); });
  const auto b = cluster.value(last, [&] { return ones({2, 2}, DType::int64, engine); });
  const auto add_to = [](const Array& x, Array& y) { add(y, x, y); };
  cluster.submit(add_to, reads(a), writes(b));
  const Array before = b.get();
  cluster.submit(add_to, reads(a), writes(b));
  EXPECT_THAT(ints(b.get()), ElementsAre(1, 5, 3, 7));
  EXPECT_THAT(ints(before), ElementsAre(1, 3, 2, 4));
  EXPECT_EQ(cluster.value(0, [] { return zeros({0, 3}); }).get().shape(), (Shape{0, 3}));

  const auto bad =
      cluster.submit([&](const Array& x) { return take(x, array<int>({9}, engine)); }, reads(a));
  EXPECT_THAT(thrown_by<OpError>([&] { bad.get(); }), HasSubstr("out of range"));
}

TEST_F(Cluster, ACopyIsKeptUntilTheNextWrite) {
  (void)departures();
  const auto value = traveller(0, 1);
  for (int i = 0; i < 3; ++i) visit(value);
  EXPECT_EQ(departures(), apart);
  cluster.submit([](Traveller&) {}, writes(value));
  EXPECT_EQ(departures(), 0);
  EXPECT_EQ(Traveller::present(), rank == 0 ? 1 : 0);

  cluster.submit([](Traveller&) {}, writes(value), mpi::on(last));
  visit(value);
  EXPECT_EQ(departures(), 2 * apart);  // There and back.
}

TEST_F(Cluster, TheLeastRecentlyUsedCopyGoesWhenTheBoundIsReached) {
  (void)departures();
  const auto favourite = traveller(0, 0);
  std::vector<mpi::Value<Traveller>> others;
  for (int i = 0; i < 10; ++i) {
    visit(favourite);
    visit(others.emplace_back(traveller(0, i)));
  }
  EXPECT_EQ(departures(), 11 * apart);
  EXPECT_EQ(Traveller::present(), rank == 0 ? 11 : rank == last ? 4 : 0);
  visit(others.front());
  EXPECT_EQ(departures(), apart);
  others.clear();
  cluster.wait_all();
  EXPECT_EQ(Traveller::present(), rank == 0 || rank == last ? 1 : 0);
}

TEST_F(Cluster, AnOperationMayNameARangeOfMoreCopiesThanTheBound) {
  std::vector<mpi::Value<int>> parts;
  parts.reserve(12);
  for (int i = 1; i <= 12; ++i) parts.push_back(on(i / 10, i));
  const auto twice = [](Elements<int> all) {
    for (int& part : all) part *= 2;
  };
  cluster.submit(twice, writes(parts), mpi::on(last));
  const auto sum = [](const auto& all) { return std::accumulate(all.begin(), all.end(), 0); };
  EXPECT_EQ(cluster.submit(sum, reads(parts)).get(), 156);
  parts.clear();
  EXPECT_THAT(thrown_by([&] { cluster.submit(sum, reads(parts)); }), HasSubstr("name a rank"));
}

TEST_F(Cluster, ASlowReaderHoldsItsSendersBack) {
  (void)departures();
  const Var reader = engine.var();
  Gate gate(engine, {writes(reader)});
  Traveller::arrivals = 0;
  const auto count = [](const Traveller& next) {
    EXPECT_LE(Traveller::arrivals, *next.number + 4);  // Those read so far, and the four copies.
  };
  for (int i = 0; i < 40; ++i)
    cluster.submit(count, reads(traveller(0, i)), writes(reader), mpi::on(last));
  cluster.value(0, [] {}).get();
  gate.open();
  EXPECT_EQ(departures(), 40 * apart);
  EXPECT_EQ(Traveller::arrivals, rank == last ? 40 * apart : 0);
  EXPECT_EQ(Traveller::present(), 0);
}

TEST_F(Cluster, AFailureTravelsAsDataDoesAndIsReportedOnce) {
  const auto a = on(0, 1);
  const auto b = on(1, 2);
  cluster.submit({.name = "load"}, [](int&) { throw Error("the disk is full"); }, writes(a));
  const auto done = cluster.submit([](int x, int& y) { y += x; }, reads(a), writes(b));
  const auto tells_why =
      AllOf(HasSubstr("load"), HasSubstr("cluster_test.cpp"), HasSubstr("the disk is full"));
  EXPECT_THAT(thrown_by<OpError>([&] { b.get(); }), tells_why);
  EXPECT_THAT(thrown_by<OpError>([&] { done.get(); }), tells_why);
  EXPECT_EQ(unreported(), "nothing was thrown");
  cluster.submit([](int& y) { y = 5; }, overwrites(b), mpi::on(0));
  EXPECT_EQ(b.get(), 5);
}

TEST_F(Cluster, OfFailuresThatMeetTheEarliestIsNamedWhereverTheyLive) {
  const auto failed = [&](int place, const char* why) {
    return cluster.value(place % size, [why]() -> int { throw Error(why); });
  };
  const auto expect_first = [](const auto& value) {
    EXPECT_THAT(thrown_by<OpError>([&] { value.get(); }), HasSubstr("the first"));
  };
  for (int places = 0; places < 27; ++places) {
    const auto first = failed(places % 3, "the first");
    const auto second = failed(places / 3 % 3, "the second");
    const auto runner = mpi::on(places / 9 % size);
    expect_first(cluster.submit([](int, int) {}, reads(second), reads(first), runner));
    const auto packed = cluster.submit([](int n) { return Traveller(n); }, reads(first), runner);
    expect_first(cluster.submit([](int, const Traveller&) -> Task<int> { co_return 1; },
                                reads(second), reads(packed)));
    cluster.submit([](int, int&) {}, reads(second), reduces(first, std::plus()), runner);
    expect_first(first);
    cluster.submit([](const auto&) {}, writes(std::vector{second, first}), runner);
    expect_first(second);
    cluster.submit([](int& x) { x = 1; }, overwrites(first), runner);
    const auto third = failed(places, "the third");
    const auto later = cluster.submit([](int, int) {}, reads(first), reads(third));
    EXPECT_THAT(thrown_by<OpError>([&] { later.get(); }), HasSubstr("the third"));
    (void)unreported();
  }
}

TEST_F(Cluster, WaitAllThrowsOneRanksFailureOnAll) {
  cluster.submit([] { throw Error("the disk is full"); }, mpi::on(last));
  EXPECT_THAT(thrown_by<OpError>([&] { cluster.wait_all(); }), HasSubstr("the disk is full"));
  EXPECT_THAT(thrown_by<OpError>([&] { traveller(last, -1).get(); }), HasSubstr("it will not go"));
}

TEST_F(Cluster, MisuseThrowsAtTheCallAndChangesNothing) {
  const auto a = on(0, 1);
  const auto body = [](int) {};
  mpi::Cluster other(world(), engine);
  EXPECT_THAT(thrown_by<IndexError>([&] { (void)cluster.value(size, [] { return 1; }); }),
              HasSubstr("value: there is no rank"));
  EXPECT_THAT(thrown_by([&] { cluster.submit(body, reads(mpi::Value<int>())); }),
              HasSubstr("is empty"));
  EXPECT_THAT(thrown_by([&] { mpi::Value<int>().get(); }), HasSubstr("is empty"));
  EXPECT_THAT(thrown_by([&] { other.submit(body, reads(a)); }), HasSubstr("another cluster"));
  std::thread([&] {
    EXPECT_THAT(thrown_by([&] { a.get(); }), HasSubstr("only the thread"));
  }).join();
  const auto nested = cluster.value(0, [&] { cluster.submit(body, reads(a)); });
  EXPECT_THAT(thrown_by<OpError>([&] { nested.get(); }), HasSubstr("only the thread"));
  EXPECT_EQ(a.get(), 1);
}

TEST_F(Cluster, ItsEndWaitsForItsOperationsAndHandlesMayOutliveIt) {
  int seen = 0;
  mpi::Value<int> kept;
  {
    mpi::Cluster brief(world(), engine);
    kept = brief.value(0, [] { return 7; });
    brief.submit([&](int x) { seen = x; }, reads(kept), mpi::on(last));
  }
  EXPECT_EQ(seen, rank == last ? 7 : 0);
  EXPECT_THAT(thrown_by([&] { kept.get(); }), HasSubstr("has left the cluster"));
}

// What random programs are made of. Values change their size, to either side of what a notice
// carries, and some steps throw.

std::int64_t digest(const Ints& x) {
  return std::accumulate(x.begin(), x.end(), std::int64_t{1}) % 9973;
}

Ints made_from(std::int64_t seed) {
  if (seed % 41 == 0) throw Error("an unlucky seed " + std::to_string(seed));
  Ints made(seed % 3 == 0 ? seed % 700 : seed % 5);
  std::iota(made.begin(), made.end(), seed);
  return made;
}

/// Runs a program on an engine or a cluster, and returns the digests that it reads. A failure
/// gives -1, and then its seed.
Ints run_program(unsigned seed, auto& runner, const auto& make, const auto& drop) {
  std::mt19937 draw(seed);
  std::vector<decltype(make(0, 1))> values;
  values.reserve(12);
  for (int i = 0; i < 12; ++i) values.push_back(make(i, i + 1));
  Ints seen;
  const auto look = [&](const auto& value) {
    try {
      seen.push_back(digest(value.get()));
    } catch (const OpError& error) {
      const std::string text = error.what();
      EXPECT_THAT(text, HasSubstr("an unlucky seed"));
      seen.insert(seen.end(), {-1, -std::stoll(text.substr(text.rfind(' ')))});
    }
  };
  for (int step = 0; step < 400; ++step) {
    const std::size_t first = draw() % 12;
    auto& a = values[first];
    const auto& b = values[(first + 1 + draw() % 5) % 12];
    const auto& c = values[(first + 6 + draw() % 5) % 12];
    const auto number = static_cast<int>(draw() % 1000);
    const auto choice = draw() % 20;
    if (choice < 5) {
      runner.submit([](const Ints& x, Ints& y) { y = made_from(digest(x) + digest(y)); }, reads(a),
                    writes(b));
    } else if (choice < 8) {
      runner.submit(
          [](Ints& x, const Ints& y, Ints& z) { x.swap(z = made_from(digest(y) + digest(z))); },
          writes(a), reads(b), writes(c));
    } else if (choice < 12) {
      runner.submit([number](Ints& x, Ints& y) { x = y = made_from(number); }, overwrites(a),
                    overwrites(b));
    } else if (choice < 16) {
      drop(std::exchange(
          a, runner.submit(
                 [](const Ints& x, const Ints& y) { return made_from(digest(x) * digest(y)); },
                 reads(b), reads(c))));
    } else if (choice < 19) {
      drop(std::exchange(a, make(number, number)));
    } else {
      look(a);
    }
  }
  std::ranges::for_each(values, look);
  return seen;
}

TEST_F(Cluster, RandomProgramsGiveTheSerialResult) {
  std::mt19937 own_draw(rank);
  std::vector<mpi::Value<Ints>> late(7);  // So each rank drops a handle at another time.
  for (unsigned seed = size; seed < size + 3U; ++seed) {
    Engine serial({.schedule = Schedule::serial});
    const Ints expected = run_program(
        seed, serial, [&](int, int n) { return serial.submit([n] { return made_from(n); }); },
        [](const auto&) {});
    const Ints actual = run_program(
        seed, cluster,
        [&](int place, int n) { return cluster.value(place % size, [n] { return made_from(n); }); },
        [&](const auto& value) { late[own_draw() % late.size()] = value; });
    EXPECT_EQ(actual, expected);
    EXPECT_THAT(expected, AllOf(::testing::Contains(-1), ::testing::Contains(::testing::Gt(1))));
    (void)thrown_by<OpError>([&] { serial.wait_all(); });
    (void)unreported();
  }
}

using LongLoop = Cluster;

TEST_F(LongLoop, MemoryStaysFlatOnEveryRank) {
  Engine bounded({.max_pending = 256});  // Or its pool of records would grow with the longest lead.
  mpi::Cluster ranks(world(), bounded);
  const auto total = ranks.value(last, [] { return std::int64_t{0}; });
  const auto bytes_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      const auto fresh = ranks.value(i % size, [i] { return Ints(i % 16 == 0 ? 400 : 4, 1); });
      ranks.submit([](const Ints& x, std::int64_t& sum) { sum += x[0]; }, reads(fresh),
                   writes(total));
    }
    ranks.wait_all();
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
  };
  const std::size_t before = bytes_after(3000);
  EXPECT_LT(bytes_after(40'000), before + 1'000'000);  // One allocation a step would be more.
  EXPECT_EQ(total.get(), 43'000);
}

}  // namespace
}  // namespace plait::testing
