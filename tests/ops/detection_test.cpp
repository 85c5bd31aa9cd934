#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#include "ops/reference_matching.h"
#include "plait/ops.h"

namespace plait {
namespace {

using Ints = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Pair = std::pair<Ints, Ints>;

static_assert(!std::is_default_constructible_v<MatchingOptions>, "the threshold is required");

Pair match(const Array& scores, const MatchingOptions& options) {
  const auto [rows, cols] = bipartite_matching(scores, options);
  return {rows.to_vector<std::int64_t>(), cols.to_vector<std::int64_t>()};
}

TEST(Matching, TakesTheBestFreeCellFirst) {
  const Array scores = array<float>({.5F, .6F, .1F, .2F, .3F, .4F}, {3, 2});
  EXPECT_EQ(match(scores, {.threshold = 1e-12}), Pair({1, -1, 0}, {2, 0}));
  EXPECT_EQ(match(scores, {.threshold = 100, .ascending = true}), Pair({-1, 0, 1}, {1, 2}));
  EXPECT_EQ(match(scores, {.threshold = 1e-12, .topk = 1}), Pair({1, -1, -1}, {-1, 0}));
  EXPECT_EQ(match(array<double>({.9, .8, .7, .1}, {2, 2}), {.threshold = 0}), Pair({0, 1}, {0, 1}));
}

TEST(Matching, TheThresholdIsStrictInTheScoresOwnPrecision) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const double score : {0.5, 0.3, 0.7}) {
      for (const bool ascending : {false, true}) {
        EXPECT_EQ(match(full({1, 1}, score, dtype), {score, ascending}), Pair({-1}, {-1})) << dtype;
      }
    }
  }
}

TEST(Matching, EmptyMatricesLeaveEverythingUnmatched) {
  EXPECT_EQ(match(zeros({0, 2}), {.threshold = 0}), Pair({}, {-1, -1}));
  EXPECT_EQ(match(zeros({2, 1, 0}), {.threshold = 0}), Pair({-1, -1}, {}));
  EXPECT_EQ(match(zeros({0, 3, 3}), {.threshold = 0}), Pair());
  EXPECT_EQ(match(zeros({1L << 40, 0, 0}), {.threshold = 0}), Pair());
}

TEST(Matching, IndicesAreExactWhateverTheScoresDtype) {
  const Array scores = full({1, 2100}, 0.25, DType::float16);
  assign(slice(scores, {2049, 2050}, 1), 0.5);
  EXPECT_EQ(match(scores, {.threshold = 0}).first, Ints{2049});
}

TEST(Matching, BadArgumentsAreErrorsAtTheCall) {
  EXPECT_THROW(match(zeros({3}), {.threshold = 0}), ValueError);
  EXPECT_THROW(match(zeros({1, 1}), {.threshold = NAN}), ValueError);
  EXPECT_THROW(match(zeros({1, 1}, DType::complex64), {.threshold = 0}), TypeError);
}

TEST(Matching, EqualsSortingAndScanningOnRandomBatchesWithTiesAndNans) {
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    const std::size_t batch = round < 3 ? 1500 : 1 + random() % 3;
    const std::size_t n = 1 + random() % 12;
    const std::size_t m = 1 + random() % 12;
    const std::size_t levels = 2 + random() % 60;
    const bool ascending = random() % 2 == 0;
    const auto topk = static_cast<std::int64_t>(random() % 8) - 2;
    const auto threshold = static_cast<double>(random() % (levels + 2)) - 1;
    Reals scores(batch * n * m);
    for (double& score : scores) {
      score = random() % 9 == 0 ? NAN : static_cast<double>(random() % levels);
    }

    Pair expected;
    for (std::size_t i = 0; i < batch; ++i) {
      const auto [rows, cols] = testing::reference_matching(std::span(scores).subspan(i * n * m), n,
                                                            m, threshold, ascending, topk);
      expected.first.insert(expected.first.end(), rows.begin(), rows.end());
      expected.second.insert(expected.second.end(), cols.begin(), cols.end());
    }
    Array input = astype(array(scores, {std::int64_t(batch), std::int64_t(n), std::int64_t(m)}),
                         std::array{DType::float16, DType::float32, DType::float64}[round % 3]);
    if (round % 2 == 0) input = swapaxes(copy(swapaxes(input, 1, 2)), 1, 2);
    ASSERT_EQ(match(input, {threshold, ascending, topk}), expected) << "round " << round;
  }
}

TEST(Matching, FollowsAPathThroughEveryRowAndColumn) {
  constexpr std::int64_t n = 300;
  Reals scores(n * n);
  for (std::int64_t i = 0; i < n; ++i) {
    scores[i * n + i] = static_cast<double>(2 * i + 1);
    if (i > 0) scores[i * n + i - 1] = static_cast<double>(2 * i);
  }
  EXPECT_EQ(match(array(scores, {n, n}), {.threshold = 0}),
            testing::reference_matching(scores, n, n, 0));
}

TEST(BoxIou, GivesAllPairsAndZeroWithoutOverlapOrArea) {
  const Array a = array<float>({0, 0, 2, 2, 1, 1, 1, 1}, {2, 1, 4});
  const Array b = array<float>(
      {0, 0, 2, 1, 2, 0, 4, 2, 3, 3, 5, 5, 1, 1, 1, 1, 2, 2, 0, 0, NAN, 0, 2, 2}, {6, 4});
  const Array result = box_iou(a, b);
  EXPECT_EQ(result.shape(), Shape({2, 1, 6}));
  EXPECT_EQ(result.to_vector<double>(), Reals({0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(box_iou(a, zeros({0, 4})).shape(), Shape({2, 1, 0}));
}

TEST(BoxIou, ReadsCentersAndIntegers) {
  const Array result =
      box_iou(array<int>({0, 0, 4, 4}), array<int>({1, 0, 2, 2}), BoxFormat::center);
  EXPECT_EQ(result.rank(), 0);
  EXPECT_EQ(result.dtype(), DType::float64);
  EXPECT_EQ(result.to_vector<double>(), Reals{0.25});
}

TEST(BoxIou, Float16AreasDoNotOverflow) {
  const Array result = box_iou(astype(array<int>({0, 0, 300, 300}), DType::float16),
                               astype(array<int>({0, 0, 300, 150}), DType::float16));
  EXPECT_EQ(result.dtype(), DType::float16);
  EXPECT_EQ(result.to_vector<double>(), Reals{0.5});
}

TEST(BoxIou, ALargeResultIsRightInEveryPiece) {
  constexpr std::int64_t n = 301;
  Reals strips;
  Reals expected;
  for (std::int64_t i = 1; i <= n; ++i) {
    strips.insert(strips.end(), {0, 0, static_cast<double>(i), 1});
    for (std::int64_t j = 1; j <= n; ++j) {
      expected.push_back(static_cast<double>(std::min(i, j)) / static_cast<double>(std::max(i, j)));
    }
  }
  const Array boxes = array(strips, {n, 4});
  EXPECT_EQ(box_iou(boxes, astype(boxes, DType::float32)).to_vector<double>(), expected);
}

TEST(BoxIou, BoxesNeedFourCoordinates) {
  EXPECT_THROW((void)box_iou(zeros({2, 4}), zeros({2, 5})), ValueError);
  EXPECT_THROW((void)box_iou(zeros({}), zeros({4})), ValueError);
}

// Rows of class, score and corners.
constexpr std::array<double, 6> nothing = {-1, -1, -1, -1, -1, -1};
constexpr std::array<double, 6> weak = {0, 0.5, 0, 0, 2, 2};
constexpr std::array<double, 6> strong = {1, 0.75, 0, 0, 2, 3};
constexpr std::array<double, 6> apart = {0, 0.5, 4, 4, 6, 8};
constexpr std::array<double, 6> invalid = {0, 0, 9, 9, 10, 10};

Reals rows(std::initializer_list<std::array<double, 6>> boxes) {
  Reals values;
  for (const auto& box : boxes) values.insert(values.end(), box.begin(), box.end());
  return values;
}

Reals survivors(const Reals& boxes, const NmsOptions& options) {
  return box_nms(array(boxes, {std::ssize(boxes) / 6, 6}), options).to_vector<double>();
}

TEST(BoxNms, KeepsTheBestOfOverlappingBoxes) {
  const Reals boxes = rows({weak, apart, strong});
  EXPECT_EQ(survivors(boxes, {}), rows({strong, apart, nothing}));
  EXPECT_EQ(survivors(boxes, {.overlap_thresh = 4.0 / 6}), rows({strong, weak, apart}));
  EXPECT_EQ(survivors(boxes, {.valid_thresh = 0.5}), rows({strong, nothing, nothing}));
  EXPECT_EQ(survivors(boxes, {.topk = 2}), rows({strong, nothing, nothing}));
  EXPECT_EQ(survivors(boxes, {.id_index = 0}), rows({strong, weak, apart}));
  EXPECT_EQ(survivors(boxes, {.id_index = 0, .background_id = 1}), rows({weak, apart, nothing}));
  EXPECT_EQ(survivors(boxes, {.id_index = 0, .force_suppress = true}),
            rows({strong, apart, nothing}));
  const Reals centered = rows({{0, 0.5, 5, 6, 2, 4}});
  EXPECT_EQ(survivors(rows({apart}), {.out_format = BoxFormat::center}), centered);
  EXPECT_EQ(survivors(centered, {.in_format = BoxFormat::center}), rows({apart}));
  EXPECT_EQ(survivors({}, {}), Reals());
}

TEST(BoxNms, EachBatchIsAsIfAloneAlsoOnReusedMemory) {
  const Array boxes = array(rows({weak, strong, invalid, invalid, apart, weak}), {3, 2, 6});
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) {
    default_engine().wait(full_like(boxes, 7, dtype));
    const Array result = box_nms(astype(boxes, dtype));
    EXPECT_EQ(result.dtype(), dtype);
    EXPECT_EQ(result.to_vector<double>(), rows({strong, nothing, nothing, nothing, apart, weak}));
  }
}

// The best box strikes out its rivals, then the best that is left, and so on.
Reals struck_out(const Array& boxes, const NmsOptions& options) {
  const std::int64_t count = boxes.shape()[0];
  const Reals fields = boxes.to_vector<double>();
  const Reals overlap = box_iou(slice(boxes, {2}, 1), slice(boxes, {2}, 1)).to_vector<double>();
  Ints order = argsort(index(boxes, {ellipsis, 1}), {.descending = true}).to_vector<std::int64_t>();
  if (options.topk > 0) order.resize(options.topk);
  std::erase_if(order, [&](std::int64_t row) { return fields[6 * row + 1] <= 0; });
  Reals expected;
  while (!order.empty()) {
    const std::int64_t best = order.front();
    expected.insert(expected.end(), fields.begin() + 6 * best, fields.begin() + 6 * best + 6);
    std::erase_if(order, [&](std::int64_t row) {
      const bool rivals =
          options.id_index < 0 || options.force_suppress || fields[6 * row] == fields[6 * best];
      return row == best || (rivals && overlap[best * count + row] > options.overlap_thresh);
    });
  }
  expected.resize(fields.size(), -1);
  return expected;
}

TEST(BoxNms, EqualsStrikingOutOnRandomBoxesWithTies) {
  Rng rng(11);
  for (std::int64_t count = 1; count < 100; count += 3) {
    const Array boxes = astype(rng.integers({count, 6}, 0, 5), DType::float64);
    assign(boxes, {ellipsis, Slice{4}}, slice(boxes, {2, 4}, 1) + slice(boxes, {4}, 1));
    const NmsOptions options = {.overlap_thresh = 0.25,
                                .topk = count % 4 == 0 ? count / 2 : -1,
                                .id_index = count > 50 ? 0 : -1};
    ASSERT_EQ(box_nms(boxes, options).to_vector<double>(), struck_out(boxes, options)) << count;
  }
}

TEST(BoxNms, EqualsStrikingOutWhenManySurviveAndSomeAreNotFinite) {
  Rng rng(12);
  for (int round = 0; round < 40; ++round) {
    const std::int64_t count = 200 + 20 * round;
    const Array corners = rng.integers({count, 2}, -30, 30);
    const Array sizes = rng.integers({count, 2}, -1, round % 3 == 0 ? 40 : 9);
    const Array labels = rng.integers({count, 2}, 0, 3);
    const Array odd = astype(concat({labels, corners, corners + sizes}, 1), DType::float64);
    for (const double value : {NAN, INFINITY, -INFINITY}) {
      assign(odd, {rng.integers({20}, 0, count), rng.integers({20}, 0, 6)}, value);
    }
    assign(odd, {ellipsis, 1}, rng.integers({count}, 0, 50));
    const NmsOptions options = {.overlap_thresh = std::array{0.0, 0.1, 0.5, -0.5, 0.25}[round % 5],
                                .id_index = round % 2 == 0 ? 0 : -1,
                                .force_suppress = round % 8 == 0};
    const Reals actual = box_nms(odd, options).to_vector<double>();
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    ASSERT_TRUE(std::ranges::equal(actual, struck_out(odd, options), same)) << round;
  }
}

TEST(BoxNms, ColumnsMustLieInsideARow) {
  const Array boxes = zeros({2, 6});
  EXPECT_THROW((void)box_nms(zeros({6})), ValueError);
  EXPECT_THROW((void)box_nms(boxes, {.coord_start = 3}), ValueError);
  EXPECT_THROW((void)box_nms(boxes, {.score_index = -1}), ValueError);
  EXPECT_THROW((void)box_nms(boxes, {.id_index = 6}), ValueError);
  EXPECT_THROW((void)box_nms(boxes, {.overlap_thresh = NAN}), ValueError);
}

}  // namespace
}  // namespace plait
