// Operators that work along axes: reductions, sorting and matmul.

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/gemm_tile.h"
#include "ops/samples.h"

namespace plait::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;
using detail::Reduction;

// NaN is the greatest.
bool before(Number a, Number b) { return std::isnan(b) ? !std::isnan(a) : a < b; }

// The elements of `x` that differ from `index` only on `axes`, in row-major order.
Numbers line(const Plain& x, const Ints& index, const std::vector<int>& axes) {
  Shape shape;
  for (const int axis : axes) shape.push_back(x.shape[axis]);
  Ints at = index;
  return tabulate(shape,
                  [&](const Ints& inner) {
                    for (std::size_t i = 0; i < axes.size(); ++i) at[axes[i]] = inner[i];
                    return x.at(at);
                  })
      .values;
}

Number reduced(Reduction id, const Numbers& x, DType result) {
  const auto extreme = [&](bool greatest) {
    const auto nan = std::ranges::find_if(x, [](Number v) { return std::isnan(v); });
    return nan != x.end() ? nan
           : greatest     ? std::ranges::max_element(x)
                          : std::ranges::min_element(x);
  };
  const Number sum = std::accumulate(x.begin(), x.end(), 0.0L);
  std::uint64_t product = 1;
  switch (id) {
    case Reduction::sum:
      return sum;
    case Reduction::mean:
      return sum / x.size();
    case Reduction::min:
      return *extreme(false);
    case Reduction::max:
      return *extreme(true);
    case Reduction::argmin:
      return extreme(false) - x.begin();
    case Reduction::argmax:
      return extreme(true) - x.begin();
    case Reduction::any:
      return std::ranges::count(x, 0) < std::ssize(x) ? 1 : 0;
    case Reduction::all:
      return std::ranges::count(x, 0) == 0 ? 1 : 0;
    case Reduction::prod:
      break;
  }
  if (is_real(result)) return std::accumulate(x.begin(), x.end(), 1.0L, std::multiplies());
  for (const Number factor : x) product *= static_cast<std::int64_t>(factor);
  return result == uint64 ? Number(product) : Number(static_cast<std::int64_t>(product));
}

::testing::AssertionResult reduces_rightly(Reduction id, const Array& x,
                                           const std::vector<int>& axes) {
  const Plain plain = Plain::of(x);
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  const Array result = reduce(id, x, axes, {.keepdims = true});
  const auto element = [&](const Ints& at) {
    return reduced(id, line(plain, at, axes), result.dtype());
  };
  return matches(result, tabulate(shape, element), id == Reduction::mean ? 1 : 0)
         << ": " << detail::reduction_table.at(static_cast<std::size_t>(id)).name << describe(x)
         << " over " << ::testing::PrintToString(axes);
}

PLAIT_ON_EVERY_TARGET(Reductions);

TEST_P(Reductions, EachEqualsItsReferenceOnAnyDtypeLayoutAndAxes) {
  for (const auto& [id, name, description] : detail::reduction_table) {
    const bool adds = id <= Reduction::mean;
    const bool chooses = !adds && id < Reduction::any;
    for (int round = 0; round < 100; ++round) {
      Array x = input(any_shape(), any_dtype(), adds || one_in(2) ? Values::small : Values::wide);
      if (id == Reduction::prod)
        x = astype(where(abs(x) > 1, is_real(x.dtype()) ? 1 : 3, x), x.dtype());
      if (id == Reduction::prod && x.size() > 9) x = astype(where(x == 0, true, x), x.dtype());
      std::vector<int> axes;
      bool nothing = false;
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (one_in(2)) continue;
        axes.push_back(axis);
        nothing = nothing || x.shape()[axis] == 0;
      }
      if (chooses && nothing) {
        ASSERT_THROW((void)reduce(id, x, axes, {}), ValueError);
      } else {
        ASSERT_TRUE(reduces_rightly(id, x, axes));
      }
    }
  }
}

TEST_P(Reductions, LongLinesAreRightInEveryChunk) {
  const std::vector<std::pair<Shape, std::vector<int>>> cases = {{{2, 140'000}, {1}},
                                                                 {{300, 450}, {0, 1}},
                                                                 {{7000, 20}, {0}},
                                                                 {{260, 2060}, {0}},
                                                                 {{9000, 3}, {1}}};
  for (const auto& [shape, axes] : cases) {
    const Array x = astype(Rng(random()()).integers(shape, -99, 9999), one_in(2) ? float64 : int16);
    EXPECT_TRUE(reduces_rightly(Reduction::sum, x, axes));
    EXPECT_TRUE(reduces_rightly(one_in(2) ? Reduction::argmin : Reduction::argmax, x, axes));
  }
  const Array x = zeros({300'000}, float32);
  assign(x, {array({270'001, 280'000})}, NAN);
  EXPECT_TRUE(holds(argmin(x), int64, {270'001}));
  EXPECT_TRUE(holds(max(x), float32, {NAN}));
}

TEST_P(Reductions, EveryElementOfALineCountsOnce) {
  for (const DType dtype : {float32, float64, int64, uint8}) {
    for (const std::int64_t length : {15, 17, 31, 32, 63, 65, 127, 129, 200}) {
      const Array places = arange(length);
      const Array diagonal = expand_dims(places, 1) == places;
      const Array x = astype(diagonal, dtype);
      const Plain all_ones = Plain::of(ones({length}));
      EXPECT_TRUE(matches(sum(x, 1), all_ones)) << dtype << ' ' << length;
      EXPECT_TRUE(matches(max(x, 1), all_ones)) << dtype << ' ' << length;
      EXPECT_TRUE(matches(argmin(1 - x, 1), Plain::of(places))) << dtype << ' ' << length;
      if (!is_real(dtype)) continue;
      // Infinities of both signs add up to a NaN, and yet there is none among them.
      const Array infinities = (x * 2 - 1) * INFINITY;
      EXPECT_TRUE(matches(max(infinities, 1) == INFINITY, all_ones)) << dtype << ' ' << length;
      const Array nans = where(diagonal, NAN, infinities);
      EXPECT_TRUE(matches(isnan(min(nans, 1)), all_ones)) << dtype << ' ' << length;
      EXPECT_TRUE(matches(argmax(nans, 1), Plain::of(places))) << dtype << ' ' << length;
    }
  }
}

TEST_P(Reductions, SumsArePairwise) {
  // Adding these in turn in float32 is 9% off.
  constexpr std::int64_t count = 10'000'000;
  const Array tenths = broadcast_to(full({}, 0.1, float32), {count});
  EXPECT_TRUE(matches(sum(tenths), {{}, {0.1F * Number{count}}}, 4));
  EXPECT_TRUE(matches(sum(full({1'000'000}, 0.1, float32)), {{}, {0.1F * 1e6L}}, 4));
  EXPECT_TRUE(holds(sum(ones({5000, 16}, float16), 0), float16, Numbers(16, 5000)));
  EXPECT_TRUE(holds(mean(full({5000}, 100, float16)), float16, {100}));
}

TEST(Reduction, BitsDependOnNeitherTheThreadCountNorTheProcessor) {
  const auto results = [](const EngineOptions& options) {
    Engine engine(options);
    const Array x = Rng(1, engine).uniform({700, 400}, {.low = -1});
    return concat({sum(x), sum(x, 0), sum(x, 1), sum(slice(x, {.step = 2}, 1))}, std::nullopt)
        .to_vector<float>();
  };
  const std::vector expected = results({.schedule = Schedule::serial});
  for (const int threads : {1, 2, 8}) EXPECT_EQ(results({.threads = threads}), expected);
  for (const std::int64_t target : EveryTarget::targets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(results({}), expected);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Reduction, DtypesShapesAndEmptyArraysAreAsInNumPy) {
  const Array x = array<std::uint8_t>({200, 100, 3, 4, 5, 6}, {2, 3});
  EXPECT_TRUE(holds(sum(x), uint64, {318}));
  EXPECT_TRUE(holds(sum(x > 4, -1), int64, {2, 2}));
  EXPECT_TRUE(holds(mean(x, 0), float64, {102, 52.5, 4.5}));
  EXPECT_TRUE(holds(min(x, {1, 0}), uint8, {3}));
  EXPECT_EQ(argmax(x, 0).shape(), Shape({3}));
  EXPECT_EQ(sum(x).shape(), Shape());
  const Array five = arange(5.0);
  for (const Array& none : {slice(five, {0, 0}), slice(five, {7}), slice(five, {3, 1})}) {
    EXPECT_TRUE(
        holds(concat({sum(none), prod(none), mean(none)}, std::nullopt), float64, {0, 1, NAN}));
    EXPECT_TRUE(holds(stack({any(none), all(none)}), bool_, {0, 1}));
    EXPECT_THAT([&] { (void)max(none); },
                ThrowsMessage<ValueError>(HasSubstr("max: axis 0 of shape (0)")));
  }
  EXPECT_THROW((void)sum(x, 2), IndexError);
  EXPECT_THROW((void)sum(x, {1, -1}), ValueError);
  EXPECT_THROW((void)max(zeros({1}, complex64)), TypeError);
  EXPECT_THROW((void)cumulative_sum(x), ValueError);
}

TEST_P(Reductions, CumulativeSumsEqualTheSumsOfPrefixes) {
  for (int round = 0; round < 100; ++round) {
    const Array x =
        input(round == 0 ? Shape{3, 3, 2500} : any_shape(1), any_dtype(), Values::small);
    const int axis = round == 0 ? 1 : pick(0, x.rank() - 1);
    const bool initial = one_in(2);
    const Plain plain = Plain::of(x);
    Shape shape = x.shape();
    shape[axis] += initial ? 1 : 0;
    Plain sums = tabulate(shape, [](const Ints&) { return 0; });
    tabulate(x.shape(), [&](Ints at) {
      const Number term = plain.at(at);
      if (initial) ++at[axis];
      Number& sum = sums.at(at);
      return sum = term + (at[axis]-- > 0 ? sums.at(at) : 0);
    });
    const Array result = cumulative_sum(x, axis, {.include_initial = initial});
    ASSERT_EQ(result.dtype(), sum(x).dtype());
    ASSERT_TRUE(matches(result, sums)) << describe(x);
  }
}

// Checks sort, argsort and topk against std::stable_sort.
void check_orders(const Array& x, int axis, bool descending, std::int64_t k) {
  const Plain plain = Plain::of(x);
  Plain values = plain;
  Plain indices = plain;
  Shape starts = x.shape();
  starts[axis] = 1;
  tabulate(starts, [&](Ints at) {
    const Numbers keys = line(plain, at, {axis});
    Ints order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](auto a, auto b) {
      return descending ? before(keys[b], keys[a]) : before(keys[a], keys[b]);
    });
    for (const std::int64_t source : order) {
      values.at(at) = keys[source];
      indices.at(at) = source;
      ++at[axis];
    }
    return 0;
  });
  SCOPED_TRACE(describe(x));
  const Array sorted = sort(x, {axis, descending});
  EXPECT_EQ(sorted.dtype(), x.dtype());
  EXPECT_TRUE(matches(sorted, values));
  EXPECT_TRUE(matches(argsort(x, {axis, descending}), indices));
  const TopK best = topk(x, k, {axis, descending});
  starts[axis] = k;
  EXPECT_TRUE(matches(best.values, tabulate(starts, [&](const Ints& at) { return values.at(at); }),
                      0, true));
  EXPECT_TRUE(
      matches(best.indices, tabulate(starts, [&](const Ints& at) { return indices.at(at); })));
}

PLAIT_ON_EVERY_TARGET(Sorting);

TEST_P(Sorting, OrdersEqualAStableSortOnAnyDtypeLayoutAndAxis) {
  for (int round = 0; round < 150 && !HasFailure(); ++round) {
    const Array x = input(round % 5 == 0 ? Shape{pick(200, 900)} : any_shape(1), any_dtype(),
                          one_in(3) ? Values::small : Values::wide);
    const int axis = pick(0, x.rank() - 1);
    const auto length = static_cast<int>(x.shape()[axis]);
    check_orders(x, axis, one_in(2), pick(0, one_in(2) ? length : std::min(length, 5)));
  }
}

TEST_P(Sorting, ShortLinesOfAnyLengthAndNumberAreSorted) {
  for (const DType dtype : {int32, int64}) {
    for (std::int64_t length = 1; length < 520; length += 1 + length / 12) {
      const Array x =
          sample({pick(4, 21), length}, dtype, one_in(2) ? Values::wide : Values::small);
      Plain expected = Plain::of(x);
      for (auto first = expected.values.begin(); first != expected.values.end(); first += length)
        std::sort(first, first + length);
      ASSERT_TRUE(matches(sort(x), expected)) << describe(x);
    }
  }
}

TEST_P(Sorting, ALongLineIsSharedAmongThreads) {
  Engine engine({.threads = 3});
  for (const DType dtype : {float32, int64}) {
    for (const std::int64_t distinct : {2, 1'000'000}) {
      const Array x =
          astype(Rng(random()(), engine).integers({50'001}, -distinct / 2, distinct / 2), dtype);
      check_orders(x, 0, one_in(2), one_in(2) ? 100 : 30'000);
    }
  }
}

TEST_P(Sorting, NanComesLast) {
  const Array x = array<float>({5, NAN, -1, INFINITY, 5});
  EXPECT_TRUE(holds(argsort(x), int64, {2, 0, 4, 3, 1}));
  EXPECT_TRUE(holds(sort(-x), float32, {-INFINITY, -5, -5, 1, NAN}));
  EXPECT_TRUE(holds(topk(x, 3).indices, int64, {1, 3, 0}));
  EXPECT_TRUE(holds(sort(array({0.0, -0.0})), float64, {-0.0, 0.0}));
  EXPECT_THAT([&] { (void)topk(x, 6); }, ThrowsMessage<ValueError>(HasSubstr("k is 6")));
  EXPECT_THROW((void)sort(full({}, 1)), IndexError);
  EXPECT_THROW((void)sort(zeros({1}, complex64)), TypeError);
}

::testing::AssertionResult multiplies_rightly(const Array& a, const Array& b, Shape batch) {
  const Plain left = Plain::of(a);
  const Plain right = Plain::of(b);
  const DType dtype = result_type(a.dtype(), b.dtype());
  const std::int64_t depth = a.shape().back();
  batch.push_back(a.shape()[a.rank() - 2]);
  batch.push_back(b.shape().back());
  const auto element = [&](const Ints& at) -> Number {
    Number total = 0;
    Ints in_left = at;
    Ints in_right = at;
    for (std::int64_t k = 0; k < depth; ++k) {
      in_left.back() = in_right[at.size() - 2] = k;
      total += left.at(in_left) * right.at(in_right);
    }
    const auto whole = static_cast<std::int64_t>(total);
    if (dtype == bool_) return whole != 0 ? 1 : 0;
    return dtype == int8    ? Number(std::int8_t(whole))
           : dtype == uint8 ? Number(std::uint8_t(whole))
                            : total;
  };
  const Array product = matmul(a, b);
  if (product.dtype() != dtype)
    return ::testing::AssertionFailure() << "the dtype is " << product.dtype();
  return matches(product, tabulate(batch, element)) << describe(a) << describe(b);
}

TEST(Prod, MultipliesRealsInTurn) {
  EXPECT_TRUE(holds(prod(arange(100, float32)), float32, {0}));
  EXPECT_TRUE(holds(prod(arange(300'000.0)), float64, {0}));
  const Array pairs = broadcast_to(array<float>({2, 0.5}), {150'000, 2});
  EXPECT_TRUE(holds(prod(copy(pairs)), float32, {1}));
  EXPECT_TRUE(holds(prod(astype(pairs, float16)), float16, {1}));
  const Array columns = copy(broadcast_to(reshape(arange(600, float32), {600, 1}), {600, 999}));
  EXPECT_TRUE(holds(any(prod(columns, 0)), bool_, {0}));
}

PLAIT_ON_EVERY_TARGET(Matmul);

TEST_P(Matmul, EqualsItsDefinitionOnAnyDtypesLayoutsAndBatches) {
  const auto extent = [&] { return one_in(30) ? 0 : one_in(4) ? 1 : pick(2, one_in(4) ? 20 : 5); };
  for (int round = 0; round < 300; ++round) {
    Shape batch;
    for (int rank = pick(0, 2); rank > 0; --rank) batch.push_back(one_in(30) ? 0 : pick(1, 3));
    Shape left = batch;
    Shape right = one_in(4) ? Shape() : part_of(batch);
    if (one_in(2)) std::swap(left, right);
    left.append(Shape{extent(), extent()});
    right.append(Shape{left.back(), extent()});
    const DType dtype = one_in(2) ? any_dtype() : one_in(2) ? float32 : float64;
    const Array a = input(left, dtype, Values::small);
    ASSERT_TRUE(
        multiplies_rightly(a, input(right, one_in(4) ? any_dtype() : dtype, Values::small), batch));
  }
}

TEST_P(Matmul, AMatrixTimesAVectorTakesEveryElementOnce) {
  for (const DType dtype : {float32, float64}) {
    for (const std::int64_t length : {64, 65, 79, 80, 81, 96, 97, 127, 65'536 + 70}) {
      const Array wider = copy(sample({pick(4, 9), length + 3}, dtype, Values::small));
      const Array a = slice(wider, {1, length + 1}, 1);
      const Array b = copy(sample({length}, dtype, Values::small));
      ASSERT_TRUE(matches(matmul(a, b), Plain::of(sum(a * b, 1)))) << describe(a);
      assign(slice(a, {-12}, 1), INFINITY);  // The last vector may overlap the one before.
      ASSERT_TRUE(matches(matmul(a, abs(b) + 1), Plain::of(sum(a, 1)))) << describe(a);
    }
  }
}

TEST_P(Matmul, LargeProductsAreRightInEveryTile) {
  for (const auto& [m, k, n] : {std::array{530, 2, 513}, {1100, 5, 1}, {1, 5, 1100}}) {
    const Array a = sample({m, k}, float32, Values::small);
    EXPECT_TRUE(multiplies_rightly(a, sample({k, n}, float32, Values::small), {}));
  }
}

TEST(Product, VectorsLoseTheirAxisAndShapesMustFit) {
  const Array v = array({1.0, 2.0});
  const Array m = reshape(arange(12.0), {2, 2, 3});
  EXPECT_EQ(matmul(v, v).shape(), Shape());
  EXPECT_TRUE(holds(matmul(v, v), float64, {5}));
  EXPECT_TRUE(matches(matmul(v, m), {{2, 3}, {6, 9, 12, 24, 27, 30}}));
  EXPECT_TRUE(matches(matmul(swapaxes(m, 1, 2), v), {{2, 3}, {6, 9, 12, 24, 27, 30}}));
  EXPECT_THAT([&] { (void)matmul(m, v); },
              ThrowsMessage<ValueError>(HasSubstr("(2, 2, 3) and (2)")));
  EXPECT_THROW((void)matmul(m, zeros({3, 3, 1})), ValueError);
  EXPECT_THROW((void)matmul(v, full({}, 1)), ValueError);
  const Array endless = broadcast_to(full({}, 1.0), {std::int64_t{1} << 31});
  EXPECT_THROW((void)matmul(endless, endless), ValueError);
}

TEST(Product, ALongInnerAxisIsRightInEveryPart) {
  constexpr std::int64_t k = 150'000;
  Rng rng(3);
  for (const auto& [m, n] : {std::array{1, 1}, {1, 3}, {3, 1}, {2, 3}}) {
    const Array a = rng.integers({m, k}, -3, 4);
    const Array b = rng.integers({n, k}, -3, 4);
    const Array expected = matmul(a, transpose(b));
    EXPECT_TRUE(
        all(matmul(astype(a, float32), transpose(astype(b, float32))) == expected).item<bool>());
    EXPECT_TRUE(all(matmul(transpose(astype(transpose(a), float64)),
                           astype(transpose(b), float64)) == expected)
                    .item<bool>());
  }
}

TEST(Product, ALargerMachineGetsMoreTiles) {
  const auto tiles = [](std::int64_t side, std::int64_t matrices, std::int64_t cores) {
    const detail::GemmTile tile({float32, side, side, side, {}, {}, side}, matrices, cores);
    return side / tile.height * (side / tile.width);
  };
  EXPECT_EQ(tiles(1024, 1, 2), 4);
  EXPECT_EQ(tiles(1024, 1, 16), 16);
  EXPECT_EQ(tiles(1024, 1, 1000), 64);
  EXPECT_EQ(tiles(1024, 4, 16), 4);
  EXPECT_EQ(tiles(160, 1, 16), 2);
  EXPECT_EQ(tiles(128, 1, 16), 1);
}

TEST(Product, BitsDoNotDependOnTheThreadCount) {
  const auto product = [](int threads) {
    Engine engine({.threads = threads});
    const Array x = Rng(1, engine).normal({600, 300});
    return matmul(x, transpose(x)).to_vector<float>();
  };
  EXPECT_TRUE(product(1) == product(8));
}

}  // namespace
}  // namespace plait::testing
