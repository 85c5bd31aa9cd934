// Operators that make or move elements: creation, random draws, views, joining and indexing.

#include <Random123/philox.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>

#include "cpu/philox.h"
#include "ops/samples.h"

namespace plait::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;

Array counting(const Shape& shape) {
  return reshape(arange(std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies())), shape);
}

double number(const Array& x) { return astype(x, float64).to_vector<double>().at(0); }

TEST(Creation, RangesCountAsInNumPy) {
  EXPECT_TRUE(holds(arange(3), int64, {0, 1, 2}));
  EXPECT_TRUE(holds(arange(5, 0, -2, uint8), uint8, {5, 3, 1}));
  EXPECT_TRUE(holds(arange(3, 1), int64, {}));
  EXPECT_TRUE(holds(arange(1, 2, 0.25), float64, {1, 1.25, 1.5, 1.75}));
  EXPECT_TRUE(holds(arange(0, 2, 0.75, int32), int32, {0, 0, 1}));
  EXPECT_TRUE(holds(arange(lowest, highest, highest), int64, {lowest, -1, highest - 1}));
  EXPECT_TRUE(
      matches(arange(200'001, float32), tabulate({200'001}, [](const Ints& i) { return i[0]; })));
  EXPECT_TRUE(holds(linspace(0.1, 0.7, 3), float64, {0.1, 0.1 + (0.7 - 0.1) / 2, 0.7}));
  EXPECT_TRUE(holds(linspace(0, 1, 4, {.endpoint = false}), float64, {0, 0.25, 0.5, 0.75}));
  EXPECT_TRUE(holds(linspace(-1, 0, 3, {.dtype = int8}), int8, {-1, -1, 0}));
  EXPECT_TRUE(holds(linspace(2, 3, 1), float64, {2}));
  EXPECT_THROW((void)arange(0, 1, 0), ValueError);
  EXPECT_THROW((void)arange(INFINITY), ValueError);
  EXPECT_THROW((void)arange(lowest, highest), ValueError);
  EXPECT_THROW((void)arange(257, uint8), ValueError);
  EXPECT_THROW((void)linspace(0, 1, -1), ValueError);
}

TEST(Creation, EyeAndTheLikeFormsFillTheirShapes) {
  for (const std::int64_t k : {lowest, -3L, -1L, 0L, 2L, 4L, highest}) {
    const auto on_diagonal = [&](const Ints& i) { return i[1] - i[0] == k ? 1 : 0; };
    EXPECT_TRUE(matches(eye(3, {.cols = 4, .k = k}), tabulate({3, 4}, on_diagonal)));
  }
  EXPECT_TRUE(holds(eye(2, {.dtype = bool_}), bool_, {1, 0, 0, 1}));
  Engine engine;
  const Array x = ones({2}, int8, engine);
  EXPECT_TRUE(holds(x + zeros_like(x) + ones_like(x), int8, {2, 2}));
  EXPECT_TRUE(holds(full_like(x, 2.5, float16), float16, {2.5, 2.5}));
  EXPECT_EQ(empty_like(x).shape(), x.shape());
  EXPECT_THROW((void)eye(-1), ValueError);
}

PLAIT_ON_EVERY_TARGET(Random);

TEST_P(Random, TheStreamIsRandom123sAlsoWhereTheCounterCarries) {
  const std::uint64_t first = (std::uint64_t{7} << 32) - 11;
  std::vector<std::uint32_t> words(4 * 37);
  detail::philox(0xfedcba9876543210, first, words);
  for (std::uint64_t i = 0; i < words.size(); ++i) {
    const std::uint64_t block = first + i / 4;
    const philox4x32_ctr_t counter = {{std::uint32_t(block), std::uint32_t(block >> 32), 0, 0}};
    ASSERT_EQ(words[i], philox4x32_R(10, counter, {{0x76543210, 0xfedcba98}}).v[i % 4]) << i;
  }
}

TEST(Draws, NormalValuesHaveTheRightMomentsAndTails) {
  for (const DType dtype : {float16, float32, float64}) {
    const Array draw = Rng(3).normal({100'001}, {.mean = 2, .stddev = 3, .dtype = dtype});
    ASSERT_EQ(draw.dtype(), dtype);
    const Array z = (astype(draw, float64) - 2) / 3;
    EXPECT_NEAR(number(mean(z)), 0, 0.015);
    EXPECT_NEAR(number(mean(z * z)), 1, 0.02);
    EXPECT_NEAR(number(mean(abs(z) > 2)), 0.0455, 0.003);
    EXPECT_NEAR(number(mean(slice(z, {1}) * slice(z, {0, -1}))), 0, 0.015);
  }
  EXPECT_THROW((void)Rng(0).normal({1}, {.stddev = -1}), ValueError);
  EXPECT_THROW((void)Rng(0).normal({1}, {.dtype = int32}), TypeError);
}

TEST(Draws, IntegersCoverTheirRangeEvenly) {
  Rng rng(3);
  const Array dice = rng.integers({60'000, 1}, -3, 3, int8);
  for (const std::int64_t count : sum(dice == arange(-3, 3), 0).to_vector<std::int64_t>()) {
    EXPECT_NEAR(static_cast<double>(count), 10'000, 400);
  }
  EXPECT_TRUE(holds(stack({min(dice), max(dice)}), int8, {-3, 2}));
  EXPECT_NEAR(number(mean(rng.integers({10'000}, lowest, highest) < 0)), 0.5, 0.02);
  EXPECT_TRUE(holds(rng.integers({2}, 255, 256, uint8), uint8, {255, 255}));
  EXPECT_THROW((void)rng.integers({1}, 0, 257, uint8), ValueError);
  EXPECT_THROW((void)rng.integers({1}, 2, 2), ValueError);
  EXPECT_THROW((void)rng.integers({1}, 0, 2, float32), TypeError);
}

TEST(Draws, OneSeedGivesTheSameBitsUnderAnyScheduleAndEachDrawIsNew) {
  const auto draws = [](const EngineOptions& options) {
    Engine engine(options);
    Rng rng(5, engine);
    const Array x =
        concat({rng.normal({40'001}), rng.integers({40'001}, 0, 1 << 30), rng.normal({40'001})});
    rng.seed(6);
    return x.to_vector<double>();
  };
  const std::vector expected = draws({.schedule = Schedule::serial});
  for (const int threads : {1, 2, 8}) EXPECT_TRUE(draws({.threads = threads}) == expected);
  EXPECT_NE(expected[0], expected[80'002]);
}

TEST(Views, RearrangeAxesWithoutCopying) {
  const Array x = counting({2, 1, 3});
  EXPECT_TRUE(matches(permute_dims(x, {-1, 0, 1}), {{3, 2, 1}, {0, 3, 1, 4, 2, 5}}));
  EXPECT_TRUE(matches(transpose(x), {{3, 1, 2}, {0, 3, 1, 4, 2, 5}}));
  EXPECT_TRUE(matches(flip(x), {{2, 1, 3}, {5, 4, 3, 2, 1, 0}}));
  EXPECT_TRUE(matches(flip(squeeze(x), -1), {{2, 3}, {2, 1, 0, 5, 4, 3}}));
  EXPECT_TRUE(matches(squeeze(expand_dims(x, -1), 1), {{2, 3, 1}, {0, 1, 2, 3, 4, 5}}));
  const Array repeated = broadcast_to(counting({2, 1}), {2, 2, 2});
  EXPECT_TRUE(matches(repeated, {{2, 2, 2}, {0, 0, 1, 1, 0, 0, 1, 1}}));
  EXPECT_EQ(flip(transpose(x)).buffer(), x.buffer());
  EXPECT_THROW(assign(repeated, 0), ValueError);
  EXPECT_THROW(assign(repeated, {0, 0, 0}, 0), ValueError);
  EXPECT_THROW((void)permute_dims(x, {0, 1}), ValueError);
  EXPECT_THROW((void)permute_dims(x, {0, 1, 1}), ValueError);
  EXPECT_THROW((void)squeeze(x, 0), ValueError);
  EXPECT_THROW((void)expand_dims(x, 4), IndexError);
  EXPECT_THROW((void)expand_dims(zeros(Ints(32, 1))), ValueError);
  EXPECT_THROW((void)broadcast_to(x, {2, 3}), ValueError);
  EXPECT_THROW((void)broadcast_to(x, {1L << 40, 2, 1L << 40, 3}), ValueError);
}

PLAIT_ON_EVERY_TARGET(Arrangement);

TEST_P(Arrangement, ATransposedCopyIsRightInEveryTile) {
  for (int round = 0; round < 40; ++round) {
    const Shape shape =
        round < 2 ? Shape{1, 300, 270} : Shape{pick(1, 2), pick(14, 40), pick(14, 40)};
    const Array x = swapaxes(sample(shape, round % 2 == 0 ? float32 : int64, Values::wide), 1, 2);
    const Array target = sample(x.shape(), x.dtype(), Values::small);
    assign(target, x);
    ASSERT_TRUE(matches(target, Plain::of(x))) << describe(x) << describe(target);
    ASSERT_TRUE(matches(copy(x), Plain::of(x))) << describe(x);
  }
}

TEST_P(Arrangement, JoinedArraysLieSideBySide) {
  for (int round = 0; round < 60; ++round) {
    Shape shape = any_shape(1);
    const int axis = pick(0, static_cast<int>(shape.size()) - 1);
    const Array a = input(shape, any_dtype(), Values::wide);
    const Array twin = input(shape, any_dtype(), Values::wide);
    const std::int64_t first = std::exchange(shape[axis], pick(0, 3));
    const Array b = input(shape, any_dtype(), Values::wide);
    const std::array plain = {Plain::of(a), Plain::of(twin), Plain::of(b)};

    shape[axis] += first;
    ASSERT_TRUE(matches(concat({a, b}, axis), tabulate(shape, [&](Ints at) {
                          if (at[axis] < first) return plain[0].at(at);
                          at[axis] -= first;
                          return plain[2].at(at);
                        })));
    shape = a.shape();
    shape.push_back(2);
    ASSERT_TRUE(matches(stack({a, twin}, -1), tabulate(shape, [&](const Ints& at) {
                          return plain.at(at.back()).at({at.begin(), at.end() - 1});
                        })));
  }
  EXPECT_THROW((void)concat({}), ValueError);
  EXPECT_THROW((void)concat({zeros({2, 3}), zeros({2, 4})}), ValueError);
  EXPECT_THROW((void)concat({zeros({2, 3}), zeros({2})}), ValueError);
  EXPECT_THROW((void)stack({zeros({2}), zeros({3})}), ValueError);
}

// Random indices, and for each axis of the indexed array where its index comes from.
class Indexing : public EveryTarget {
 protected:
  struct Source {
    Plain positions;  // Along the result's `axis`, or if that is -1, over the index arrays' axes.
    int axis = -1;
  };

  // `common` is the shape that the index arrays broadcast to.
  void choose(const Shape& shape, const Shape& common) {
    indices = {};
    sources = {};
    kept = {};
    bool arrays = false;
    std::vector<std::size_t> picks;  // Where the integers and arrays stand.
    for (const std::int64_t extent : shape) {
      if (one_in(6)) {
        indices.emplace_back(newaxis);
        kept.push_back(1);
      }
      if (extent == 0 || one_in(2)) {
        const Slice range = {.start = pick(-3, 3), .step = one_in(2) ? 1 : pick(0, 1) * 4 - 2};
        indices.emplace_back(range);
        sources.push_back({Plain::of(slice(arange(extent), range)), static_cast<int>(kept.size())});
        kept.push_back(sources.back().positions.shape[0]);
        continue;
      }
      if (picks.empty()) place = kept.size();
      picks.push_back(indices.size());
      const bool integer = one_in(3);
      const Shape part = integer ? Shape() : arrays ? part_of(common) : common;
      const Array positions =
          Rng(random()()).integers(part, -extent, extent, one_in(2) ? int16 : int64);
      indices.push_back(integer ? Index(positions.to_vector<std::int64_t>()[0]) : positions);
      sources.push_back({Plain::of(positions % extent)});
      arrays = arrays || !integer;
    }
    if (picks.empty() || picks.back() - picks.front() >= picks.size()) place = 0;
    inner = arrays ? common : Shape();
  }

  [[nodiscard]] Shape result_shape() const {
    Ints shape = kept;
    shape.insert(shape.begin() + static_cast<int>(place), inner.begin(), inner.end());
    return shape;
  }

  [[nodiscard]] Ints source_of(const Ints& at) const {
    const Ints among_arrays(at.data() + place, at.data() + place + inner.size());
    Ints index;
    for (const auto& [positions, axis] : sources) {
      const std::size_t skip = std::cmp_less(axis, place) ? 0 : inner.size();
      index.push_back(std::llround(positions.at(axis < 0 ? among_arrays : Ints{at[axis + skip]})));
    }
    return index;
  }

  std::vector<Index> indices;
  std::vector<Source> sources;
  Ints kept;
  Shape inner;
  std::size_t place = 0;
};
INSTANTIATE_TEST_SUITE_P(, Indexing, ::testing::ValuesIn(Indexing::targets()), Indexing::name);

TEST_P(Indexing, ReadsAndWritesEqualAnElementByElementReference) {
  for (int round = 0; round < 300; ++round) {
    const Array x = sample(any_shape(), any_dtype(), Values::wide);
    choose(x.shape(), one_in(2) ? Shape{pick(0, 5)} : Shape{pick(1, 2), pick(1, 3)});
    Plain plain = Plain::of(x);
    const Shape shape = result_shape();
    ASSERT_TRUE(matches(index(x, indices),
                        tabulate(shape, [&](const Ints& at) { return plain.at(source_of(at)); })))
        << describe(x);

    const Array source = input(part_of(shape), x.dtype(), Values::wide);
    const Plain values = Plain::of(source);
    tabulate(shape, [&](const Ints& at) { return plain.at(source_of(at)) = values.at(at); });
    assign(x, indices, source);
    ASSERT_TRUE(matches(x, plain)) << describe(x) << describe(source);
  }
}

TEST_P(Indexing, AMaskChoosesItsElementsInRowMajorOrder) {
  for (int round = 0; round < 100; ++round) {
    const Array x = sample(any_shape(), any_dtype(), Values::wide);
    const Shape last = std::span(x.shape()).last(pick(0, x.rank()));
    const Array mask = input(last, bool_, Values::wide);
    const Plain marks = Plain::of(mask);
    const Plain plain = Plain::of(x);
    Plain chosen = {std::span(x.shape()).first(x.rank() - mask.rank())};
    chosen.shape.push_back(std::ranges::count(marks.values, 1));
    const Plain cleared = tabulate(x.shape(), [&](const Ints& at) -> Number {
      if (marks.at(at) == 0) return plain.at(at);
      chosen.values.push_back(plain.at(at));
      return 0;
    });
    ASSERT_TRUE(matches(index(x, {ellipsis, mask}), chosen)) << describe(x) << describe(mask);
    assign(x, {ellipsis, mask}, 0);
    ASSERT_TRUE(matches(x, cleared));
  }
}

TEST(Index, TheArraysAxesGoFirstIfSomethingStandsBetweenThem) {
  const Array x = counting({2, 3, 4});
  const Array five = zeros({5}, int64);
  EXPECT_EQ(index(x, {Slice(), five, five}).shape(), Shape({2, 5}));
  EXPECT_EQ(index(x, {0, Slice(), five}).shape(), Shape({5, 3}));
  EXPECT_EQ(index(x, {Slice(), five, ellipsis, 0}).shape(), Shape({5, 2}));
  EXPECT_EQ(index(x, {newaxis, 1, ellipsis, -1}).buffer(), x.buffer());
  EXPECT_TRUE(holds(index(x, {array({false, true}), 0, array({0, -1})}), int64, {12, 15}));
  const Array complex = array<std::complex<double>>({{1, 2}, {3, 4}});
  EXPECT_EQ(index(complex, {array({1})}).to_vector<std::complex<double>>().at(0).imag(), 4);
}

TEST(Index, AnAssignmentActsAsIfItsSourceAndIndicesWereCopiedFirst) {
  const Array x = counting({2, 4}) + 10;
  assign(x, {Slice(), Slice{1}}, index(x, {Slice(), Slice{0, -1}}));
  EXPECT_TRUE(holds(x, int64, {10, 10, 11, 12, 14, 14, 15, 16}));
  const Array order = array<std::int64_t>({1, 2, 0});
  assign(order, {order}, order * 1);
  EXPECT_TRUE(holds(order, int64, {0, 1, 2}));
  assign(order, {array({2, 1, 0})}, order);
  EXPECT_TRUE(holds(order, int64, {2, 1, 0}));
  assign(order, {array({0, 0})}, array({7.5, 8.5}, {1, 2}));
  EXPECT_TRUE(holds(order, int64, {8, 1, 0}));
}

TEST(Index, AnIndexOutOfRangeFailsAnAssignmentWhichChangesNothing) {
  const Array x = array({10, 20, 30});
  for (const std::int64_t bad : {3L, -4L, lowest}) {
    const std::string message =
        ": index " + std::to_string(bad) + " is out of range for axis 0 of length 3";
    EXPECT_THAT([&] { assign(x, {bad}, 1); }, ThrowsMessage<IndexError>("assign" + message));
    EXPECT_EQ(failure_of<IndexError>(index(x, {array({bad})})), "index" + message);
    assign(x, {array({0L, bad})}, 1);
    EXPECT_EQ(failure_of<IndexError>(x), "assign" + message);
    default_engine().clear_failure(x);
    EXPECT_TRUE(holds(x, int32, {10, 20, 30}));
  }
  assign(x, {array({-1, 0})}, array({1, 2}));
  EXPECT_TRUE(holds(x, int32, {2, 20, 1}));
}

TEST(Index, UnsignedIndicesDoNotWrap) {
  const Array x = counting({3});
  EXPECT_TRUE(holds(index(x, {array<std::uint64_t>({2})}), int64, {2}));
  EXPECT_THAT(failure_of<IndexError>(index(x, {array({~std::uint64_t{0}})})),
              HasSubstr("out of range"));
}

TEST(Assign, DropsLeadingAxesOfLengthOne) {
  const Array x = zeros({2}, int64);
  assign(x, counting({1, 1, 2}));
  EXPECT_TRUE(holds(x, int64, {0, 1}));
}

TEST(Concat, DoesNotDependOnAnEmptyPiece) {
  const Array failed = index(counting({2}), {array({2})});
  const Array none = slice(failed, {0, 0});
  EXPECT_TRUE(holds(concat({none, counting({2}), none}), int64, {0, 1}));
  EXPECT_THAT(failure_of<IndexError>(concat({failed, counting({2})})), HasSubstr("index 2"));
}

TEST(Normal, RefusesWhatTheDtypeCannotHold) {
  EXPECT_THROW((void)Rng(1).normal({1}, {.stddev = 1e39}), ValueError);
  EXPECT_THROW((void)Rng(1).normal({1}, {.mean = 1e5, .dtype = float16}), ValueError);
}

TEST(Index, AnIndexOutOfRangeFailsNothingButTheResult) {
  const Array x = counting({2, 3});
  const Array bad = array({7});
  EXPECT_THAT(failure_of<IndexError>(index(x, {bad, bad})), HasSubstr("axis 0"));
  EXPECT_NO_THROW(default_engine().wait_all());
  // A call that is refused has no result.
  EXPECT_THROW((void)index(x, {bad, 3}), IndexError);
  EXPECT_THROW((void)index(x, {bad, Slice{.step = 0}}), ValueError);
  EXPECT_THROW(assign(x, {bad}, zeros({2})), ValueError);
  EXPECT_THROW(assign(x, {bad}, zeros({3}, DType::complex64)), TypeError);
  EXPECT_NO_THROW(default_engine().wait_all());
}

TEST(Index, MalformedIndicesAreErrorsAtTheCall) {
  const Array x = counting({2, 3});
  EXPECT_THROW((void)index(x, {0, 0, 0}), IndexError);
  EXPECT_THROW((void)index(x, {ellipsis, ellipsis}), IndexError);
  EXPECT_THROW((void)index(x, {array({0, 1}), array({0, 1, 2})}), IndexError);
  EXPECT_THAT([&] { (void)index(x, {ones({3}, bool_)}); },
              ThrowsMessage<IndexError>(HasSubstr("the mask has shape (3)")));
  EXPECT_THROW((void)index(x, {array({0.0})}), TypeError);
  EXPECT_THROW((void)index(x, std::vector<Index>(31, newaxis)), ValueError);
  EXPECT_THROW(assign(x, {array({0})}, zeros({2})), ValueError);
  EXPECT_THROW(assign(x, {0}, 1e30), ValueError);
}

}  // namespace
}  // namespace plait::testing
