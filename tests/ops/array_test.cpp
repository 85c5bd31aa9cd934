#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <iomanip>
#include <limits>
#include <numeric>
#include <random>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "plait/ops.h"
#include "plait/storage.h"

namespace plait {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ints = std::vector<std::int64_t>;
using Reals = std::vector<double>;

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();
constexpr double infinity = std::numeric_limits<double>::infinity();

Ints ints(const Array& x) { return x.to_vector<std::int64_t>(); }

// 0, 1, 2 and so on, in this shape.
Array counting(const Shape& shape) {
  Ints values(std::accumulate(shape.begin(), shape.end(), 1UL, std::multiplies()));
  std::iota(values.begin(), values.end(), 0);
  return array(values, shape);
}

TEST(Array, KnowsItsLayout) {
  const Array x = array<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ(x.dtype(), DType::float32);
  EXPECT_EQ(x.shape(), Shape({2, 3}));
  EXPECT_EQ(x.strides(), Shape({3, 1}));
  EXPECT_EQ(x.size(), 6);
  EXPECT_TRUE(x.contiguous());
  EXPECT_FALSE(swapaxes(x, 0, 1).contiguous());
  EXPECT_EQ(swapaxes(x, 0, 1).buffer(), x.buffer());
  EXPECT_EQ(ints(full({}, 7)), Ints{7});
  EXPECT_EQ(zeros(Ints(32, 1)).rank(), 32);
}

TEST(Array, BadShapesAreErrorsAtTheCall) {
  EXPECT_THAT([] { (void)zeros({-1}); }, ThrowsMessage<ValueError>(HasSubstr("negative extent")));
  EXPECT_THROW((void)zeros({1L << 40, 1L << 40}), ValueError);
  EXPECT_THROW((void)zeros({0, 1L << 40, 1L << 40}), ValueError);
  EXPECT_THROW((void)zeros(Ints(33, 1)), ValueError);
  EXPECT_THAT([] { (void)array<int>({1, 2, 3}, {2, 2}); },
              ThrowsMessage<ValueError>(HasSubstr("shape (2, 2) needs 4 values, not 3")));
}

TEST(Array, AnEmptyHandleIsAnError) {
  const Array none;
  const Array some = zeros({});
  EXPECT_THROW((void)ints(none), Error);
  EXPECT_THROW((void)none.lease<double>(), Error);
  EXPECT_THROW((void)writes(none), Error);
  EXPECT_THROW((void)copy(none), Error);
  EXPECT_THROW((void)reshape(none, {-1}), Error);
  EXPECT_THROW((void)take(some, none), Error);
  EXPECT_THROW(assign(none, 1), Error);
  EXPECT_THROW(assign(none, some), Error);
  EXPECT_THROW(assign(some, none), Error);
}

TEST(Array, EveryRealDtypeConvertsToEveryOther) {
  for (int from = 0; from <= static_cast<int>(DType::float64); ++from) {
    const Array x = astype(array<int>({0, 1, 100}), static_cast<DType>(from));
    for (int to = 0; to <= static_cast<int>(DType::float64); ++to) {
      const Array y = astype(slice(x, {.step = -1}), static_cast<DType>(to));
      const Ints expected = {from == 0 || to == 0 ? 1 : 100, 1, 0};
      EXPECT_EQ(ints(astype(y, DType::int64)), expected) << x.dtype() << " to " << y.dtype();
    }
  }
}

TEST(Array, RealsSaturateAndIntegersWrapWhenConverted) {
  const Array x = array<double>({NAN, infinity, -infinity, 1e19, -1.9, 127.9});
  EXPECT_EQ(ints(astype(x, DType::int64)), Ints({0, highest, lowest, highest, -1, 127}));
  EXPECT_EQ(ints(astype(x, DType::uint8)), Ints({0, 255, 0, 255, 0, 127}));
  EXPECT_EQ(ints(astype(array<int>({-1, 300}), DType::uint8)), Ints({255, 44}));
  EXPECT_EQ(astype(array<float>({0, NAN, 0.1F}), DType::bool_).to_vector<bool>(),
            std::vector({false, true, true}));
}

std::string printed(const Array& x, int width = 0) {
  std::ostringstream text;
  text << std::setprecision(3) << std::setw(width) << x;
  return text.str();
}

TEST(Array, PrintsInBracketsWithTheStreamsFormatAndLeavesOutTheMiddleOfALargeOne) {
  EXPECT_EQ(printed(reshape(arange(4.0) / 3, {2, 2}), 5), "[[    0, 0.333],\n [0.667,     1]]");
  EXPECT_EQ(printed(reshape(arange(2, DType::int8), {2, 1, 1})), "[[[0]],\n\n [[1]]]");
  EXPECT_EQ(printed(flip(arange(1001))), "[1000, 999, 998, ..., 2, 1, 0]");
  EXPECT_EQ(printed(array({true, false})), "[true, false]");
  EXPECT_EQ(printed(full({}, std::complex(1.0, 2.0))), "(1,2)");
  EXPECT_EQ(printed(zeros({1LL << 40, 0})), "[]");
  EXPECT_THROW(printed(pow(array({2}), -1)), OpError);
}

TEST(Array, ComplexNumbersAreCarriedButNeverMadeReal) {
  using Complex = std::complex<float>;
  const Array z = array<Complex>({{1, 2}, {3, 4}});
  EXPECT_EQ(copy(slice(z, {.step = -1})).to_vector<Complex>(),
            (std::vector<Complex>{{3, 4}, {1, 2}}));
  EXPECT_EQ(full({1}, 2, DType::complex128).to_vector<std::complex<double>>()[0], 2.0);
  EXPECT_THROW((void)astype(z, DType::float32), TypeError);
}

template <class Half>
void expect_exact_rounding(std::uint16_t infinity_bits) {
  const auto value_of = [](int bits) -> double {
    return std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
  };
  const auto bits_of = [](double value) { return std::bit_cast<std::uint16_t>(Half(value)); };
  for (int bits = 0; bits + 1 < infinity_bits; ++bits) {
    const double middle = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(bits_of(-value_of(bits)), bits | 0x8000);
    ASSERT_EQ(bits_of(std::nextafter(middle, 0)), bits);
    ASSERT_EQ(bits_of(middle), bits + bits % 2);
    ASSERT_EQ(bits_of(std::nextafter(middle, infinity)), bits + 1);
  }
  EXPECT_EQ(Half(1.5), 1.5F);
  EXPECT_EQ(Half(1e300), infinity);
  EXPECT_TRUE(std::isnan(Half(NAN)));
}

TEST(Array, SixteenBitFloatsRoundToNearestEven) {
  expect_exact_rounding<Float16>(0x7c00);
  expect_exact_rounding<BFloat16>(0x7f80);
  EXPECT_EQ(Float16(65519), 65504);
  EXPECT_EQ(Float16(65520), infinity);
  EXPECT_EQ(std::bit_cast<Float16>(std::uint16_t{1}), 0x1p-24);
}

TEST(Array, FullRefusesAValueThatTheDtypeCannotHold) {
  EXPECT_EQ(full({1}, true).dtype(), DType::bool_);
  EXPECT_EQ(full({1}, 0.5F).dtype(), DType::float64);
  EXPECT_EQ(ints(full({2}, lowest)), Ints(2, lowest));
  EXPECT_EQ(full({1}, ~0UL).to_vector<std::uint64_t>()[0], ~0UL);
  EXPECT_EQ(ints(full({1}, -128.5, DType::int8)), Ints{-128});
  EXPECT_THAT([] { (void)full({1}, 256, DType::uint8); },
              ThrowsMessage<ValueError>(HasSubstr("full: 256 is out of range for uint8")));
  EXPECT_THROW((void)full({1}, -1, DType::uint64), ValueError);
  EXPECT_THROW((void)full({1}, NAN, DType::int32), ValueError);
}

TEST(Array, ToVectorWidensButNeverLosesAValue) {
  EXPECT_EQ(full({1}, 0.5, DType::float16).to_vector<float>()[0], 0.5F);
  EXPECT_EQ(array<long long>({-3}).to_vector<std::int64_t>(), Ints{-3});
  EXPECT_THROW((void)zeros({1}, DType::int64).to_vector<double>(), TypeError);
  EXPECT_THROW((void)zeros({1}, DType::float32).to_vector<std::int64_t>(), TypeError);
  EXPECT_THROW((void)zeros({1}, DType::int8).to_vector<std::uint64_t>(), TypeError);
  EXPECT_THROW((void)zeros({1}, DType::bfloat16).to_vector<Float16>(), TypeError);
}

TEST(Array, DataNeedsTheRightTypeAndADeclaration) {
  const Array x = counting({4});
  const Array tail = slice(x, {.start = 2});
  default_engine().push({writes(x)}, [&](Context& context) {
    tail.data<std::int64_t>(context)[0] = 9;
    EXPECT_THROW((void)x.data<double>(context), TypeError);
  });
  default_engine().push({reads(x)}, [&](Context& context) {
    EXPECT_THROW((void)x.data<std::int64_t>(context), Error);
  });
  default_engine().wait(x);
  EXPECT_EQ(ints(x), Ints({0, 1, 9, 3}));
}

TEST(Array, ALeaseHoldsBackLaterOperators) {
  const Array x = zeros({2}, DType::int64);
  Array y;
  {
    const HostLease<std::int64_t> elements = x.lease<std::int64_t>();
    y = copy(x);
    EXPECT_THROW((void)ints(y), Error);  // It would wait for this thread's own lease.
    elements[1] = 5;
  }
  EXPECT_EQ(ints(y), Ints({0, 5}));
}

TEST(Array, OnlyAFullOverwriteHealsAFailure) {
  const std::size_t live = memory_stats().live_bytes;
  {
    const Array x = zeros({1000}, DType::int64);
    default_engine().push({writes(x)}, [] { throw std::runtime_error("broken"); });
    EXPECT_THAT([&] { (void)ints(copy(x)); }, ThrowsMessage<OpError>(HasSubstr("broken")));
    EXPECT_EQ(ints(full({1}, 3)), Ints{3});
    assign(slice(x, {.start = 1}), 1);
    EXPECT_THROW((void)ints(x), OpError);
    assign(x, x);
    EXPECT_THROW((void)ints(x), OpError);
    assign(slice(x, {.step = -1}), 2);
    EXPECT_EQ(ints(x), Ints(1000, 2));
  }
  default_engine().wait_all();
  EXPECT_EQ(memory_stats().live_bytes, live);
}

TEST(Array, SurvivesItsEngineForReadingOnly) {
  auto engine = std::make_unique<Engine>();
  const Array x = full({2}, 4, DType::int64, *engine);
  Rng rng(1, *engine);
  EXPECT_THROW(assign(x, zeros({2})), Error);  // The two live on different engines.
  engine.reset();
  EXPECT_EQ(ints(slice(x, {.start = 1})), Ints{4});
  EXPECT_THROW((void)copy(x), Error);
  EXPECT_THROW(assign(x, 1), Error);
  EXPECT_THROW((void)rng.uniform({1}), Error);
}

TEST(Views, SlicesFollowPython) {
  const Array x = counting({5});
  EXPECT_EQ(ints(slice(x, {0, 0})), Ints{});
  EXPECT_EQ(ints(slice(x, {.start = 7})), Ints{});
  EXPECT_EQ(ints(slice(x, {3, 1})), Ints{});
  EXPECT_EQ(ints(slice(x, {1, -1})), Ints({1, 2, 3}));
  EXPECT_EQ(ints(slice(x, {-9, 9, 2})), Ints({0, 2, 4}));
  EXPECT_EQ(ints(slice(x, {3, 0, -2})), Ints({3, 1}));
  EXPECT_EQ(ints(slice(x, {9, -9, -3})), Ints({4, 1}));
  EXPECT_EQ(ints(slice(x, {lowest, highest, highest})), Ints{0});
  EXPECT_EQ(ints(slice(x, {highest, lowest, lowest})), Ints{4});
  EXPECT_EQ(ints(slice(counting({0}), {.step = -1})), Ints{});
  EXPECT_THROW((void)slice(x, {.step = 0}), ValueError);
  EXPECT_THROW((void)slice(x, {}, 1), IndexError);
  EXPECT_THROW((void)swapaxes(x, 0, -2), IndexError);
}

TEST(Views, ReshapeCopiesOnlyWhenStridesCannotServe) {
  const Array x = counting({4, 6});
  EXPECT_EQ(reshape(x, {2, -1, 3}).shape(), Shape({2, 4, 3}));
  EXPECT_EQ(reshape(slice(x, {.step = 2}, 1), {2, 6}).buffer(), x.buffer());
  EXPECT_EQ(reshape(swapaxes(x, 0, 1), {2, 3, 1, 2, 2}).buffer(), x.buffer());
  EXPECT_NE(reshape(swapaxes(x, 0, 1), {24}).buffer(), x.buffer());
  EXPECT_EQ(reshape(counting({0}), {-1, 5}).shape(), Shape({0, 5}));
  for (const Shape& bad : {Shape{5, -1}, Shape{-1, -1}, Shape{0, -1}, Shape{25}, Shape{-2, -12}}) {
    EXPECT_THROW((void)reshape(x, bad), ValueError) << bad;
  }
}

// The elements of a view of `counting`, worked out from its layout alone.
Ints offsets_of(const Array& view) {
  Ints offsets = {view.offset()};
  for (int axis = 0; axis < view.rank(); ++axis) {
    Ints finer;
    for (const std::int64_t offset : offsets) {
      for (std::int64_t i = 0; i < view.shape()[axis]; ++i) {
        finer.push_back(offset + i * view.strides()[axis]);
      }
    }
    offsets = finer;
  }
  return offsets;
}

TEST(Views, RandomViewsAreReadReshapedAndWrittenElementByElement) {
  std::mt19937 random(1);
  const auto below = [&](int bound) { return static_cast<int>(random() % unsigned(bound)); };
  for (int round = 0; round < 500; ++round) {
    Shape shape = {3, 211, 401};  // Large enough to be split, in the middle of a row.
    if (round >= 5) {
      shape = {};
      for (int rank = 1 + below(6); rank > 0; --rank) shape.push_back(1 + below(4));
    }
    const Array base = counting(shape);
    Array view = base;
    for (int step = below(4); step >= 0; --step) {
      const int stride = round < 5 ? -1 : std::array{1, -1, 2, -2}[below(4)];
      view = slice(view,
                   {.stop = below(3) == 0 && stride > 0 ? -1 : highest * (stride > 0 ? 1 : -1),
                    .step = stride},
                   below(view.rank()));
      view = swapaxes(view, below(view.rank()), below(view.rank()));
    }
    const Ints offsets = offsets_of(view);
    ASSERT_EQ(ints(view), offsets);
    ASSERT_EQ(ints(copy(view)), offsets);
    Shape shuffled = view.shape();
    std::ranges::shuffle(shuffled, random);
    ASSERT_EQ(ints(reshape(view, shuffled)), offsets);

    Ints expected = ints(base);
    for (std::size_t i = 0; i < offsets.size(); ++i) expected[offsets[i]] = std::int64_t(i);
    assign(view, counting(view.shape()));
    ASSERT_EQ(ints(base), expected);
  }
}

TEST(Assign, BroadcastsAndConverts) {
  const Array x = zeros({2, 3}, DType::int64);
  assign(x, array<float>({1.5, 2.5}, {2, 1}));
  EXPECT_EQ(ints(x), Ints({1, 1, 1, 2, 2, 2}));
  EXPECT_THAT([&] { assign(x, zeros({2})); },
              ThrowsMessage<ValueError>(HasSubstr("shape (2) does not broadcast to (2, 3)")));
}

TEST(Assign, OverlapIsAsIfTheSourceWereCopiedFirst) {
  const Array x = array<std::int64_t>({10, 11, 12, 13, 14, 15, 16, 17}, {2, 4});
  assign(slice(x, {.start = 1}, 1), slice(x, {.stop = -1}, 1));
  EXPECT_EQ(ints(x), Ints({10, 10, 11, 12, 14, 14, 15, 16}));
  const Array square = counting({2, 2});
  assign(square, swapaxes(square, 0, 1));
  assign(square, square);
  EXPECT_EQ(ints(square), Ints({0, 2, 1, 3}));
}

TEST(Take, CountsNegativeIndicesFromTheEnd) {
  EXPECT_EQ(ints(take(array<int>({10, 20, 30}), array<std::int64_t>({-1, 0}))), Ints({30, 10}));
}

TEST(Take, AnIndexOutOfRangeArrivesAtTheWait) {
  for (const std::int64_t index : {3L, -4L, lowest}) {
    const Array result = take(array<int>({10, 20, 30}), array<std::int64_t>({0, index}));
    try {
      default_engine().wait(result);
      ADD_FAILURE() << index;
    } catch (const OpError& error) {
      EXPECT_THAT(error.site().file_name(), HasSubstr("array_test.cpp"));
      EXPECT_THAT([&] { std::rethrow_exception(error.cause()); },
                  ThrowsMessage<IndexError>("take: index " + std::to_string(index) +
                                            " is out of range for axis 0 of length 3"));
    }
  }
  EXPECT_THROW((void)ints(take(counting({0, 3}), array<int>({3}), 1)), OpError);
  EXPECT_THROW((void)ints(take(counting({0}), array<int>({0}))), OpError);
  EXPECT_THROW((void)take(counting({3}), array<float>({0})), TypeError);
  EXPECT_THROW((void)take(counting({3}), array<bool>({true})), TypeError);
}

TEST(Take, TheIndicesShapeReplacesTheAxis) {
  const Array x = counting({2, 3, 2});
  const Array taken = take(x, swapaxes(array<int>({2, 1, 0, -1}, {2, 2}), 0, 1), 1);
  EXPECT_EQ(taken.shape(), Shape({2, 2, 2, 2}));
  EXPECT_EQ(ints(taken), Ints({4, 5, 0, 1, 2, 3, 4, 5, 10, 11, 6, 7, 8, 9, 10, 11}));
  EXPECT_EQ(ints(take(x, full({}, 1), -1)), Ints({1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(ints(take(swapaxes(x, 0, 2), array<int>({1, 2}))), Ints({6, 2}));
  EXPECT_EQ(take(x, array<int>({}), 0).shape(), Shape({0, 3, 2}));
}

TEST(Rng, StartsWithThePublishedPhiloxBlock) {
  // Philox4x32-10 of a zero counter and key is 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
  EXPECT_EQ(Rng(0).uniform({4}).to_vector<double>(),
            Reals({0x0.6627e8p0, 0x0.e169c5p0, 0x0.bc57acp0, 0x0.9b00dbp0}));
}

TEST(Rng, OneSeedGivesTheSameBitsUnderAnySchedule) {
  const auto draw = [](const EngineOptions& options) {
    Engine engine(options);
    Rng rng(7, engine);
    const Array first = rng.uniform({50'001});
    const Array second = rng.uniform({20'001}, {.dtype = DType::float64});
    rng.seed(7);
    EXPECT_EQ(rng.uniform({50'001}).to_vector<float>(), first.to_vector<float>());
    return std::pair(first.to_vector<double>(), second.to_vector<double>());
  };
  const auto expected = draw({.schedule = Schedule::serial});
  for (const int threads : {1, 2, 8}) EXPECT_EQ(draw({.threads = threads}), expected);
}

TEST(Rng, SuccessiveDrawsContinueOneStream) {
  Rng rng(3);
  Reals joined = rng.uniform({20'000}).to_vector<double>();
  for (const double value : rng.uniform({301}).to_vector<double>()) joined.push_back(value);
  EXPECT_EQ(joined, Rng(3).uniform({20'301}).to_vector<double>());
  EXPECT_NE(joined, Rng(3 + (1UL << 32)).uniform({20'301}).to_vector<double>());
}

TEST(Rng, UniformValuesFillTheRangeAndNeverReachItsEnd) {
  Rng rng(1);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const auto& [low, high] : {std::pair(0.0, 1.0), {-3.3, 0.0}, {-0.1, 0.7}}) {
      const Reals values = rng.uniform({20'000}, {low, high, dtype}).to_vector<double>();
      const auto [least, most] = std::ranges::minmax(values);
      EXPECT_TRUE(low <= least && least < low + 0.02 && high - 0.02 < most && most < high) << dtype;
      EXPECT_NEAR(std::reduce(values.begin(), values.end()) / 20'000, (low + high) / 2, 0.03);
    }
    EXPECT_EQ(rng.uniform({2}, {2, 2, dtype}).to_vector<double>(), Reals(2, 2));
  }
  EXPECT_THROW((void)rng.uniform({1}, {.dtype = DType::int32}), TypeError);
  EXPECT_THROW((void)rng.uniform({1}, {.low = 2}), ValueError);
  EXPECT_THROW((void)rng.uniform({1}, {.high = NAN}), ValueError);
  EXPECT_THROW((void)rng.uniform({1}, {.high = 1e6, .dtype = DType::float16}), ValueError);
}

TEST(Memory, ALoopOverFreshHostArraysStaysBounded) {
  const std::vector<float> host(1 << 20, 1);
  const Array sum = zeros({});
  std::size_t highest_live = 0;
  for (int round = 0; round < 100; ++round) {
    const Array fresh = array(host);
    highest_live = std::max(highest_live, memory_stats().live_bytes);
    default_engine().push({reads(fresh), writes(sum)}, [fresh, sum](Context& context) {
      const auto* values = fresh.data<const float>(context);
      *sum.data<double>(context) += std::accumulate(values, values + fresh.size(), 0.0);
    });
  }
  EXPECT_EQ(sum.to_vector<double>()[0], 100 << 20);
  EXPECT_LE(highest_live, 140 << 20);
}

// These would compile to something that their writer did not mean.
static_assert(!std::is_assignable_v<Array, Array> && !std::is_constructible_v<Access, Array, Mode>);
static_assert(!std::is_convertible_v<double, Axes> && !std::is_convertible_v<bool, Axes>);
static_assert(!Element<char>);

TEST(Indices, AnUnsignedIntegerOrAPairMeansWhatItSeemsTo) {
  const Array x = reshape(arange(12), {4, 3});
  const std::size_t row = 2;
  EXPECT_EQ(index(x, {row, 0}).item<std::int64_t>(), 6);
  EXPECT_EQ(index(x, {{1, 3}}).shape(), (Shape{2, 3}));
  EXPECT_THROW((void)index(x, {SIZE_MAX}), IndexError);
  EXPECT_THROW((void)x.item<std::int64_t>(), ValueError);
  EXPECT_EQ(concat({x, x}, {}).shape(), (Shape{8, 3}));
  EXPECT_TRUE(x.engine() == default_engine());
}

}  // namespace
}  // namespace plait
