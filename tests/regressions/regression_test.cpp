// The memory faults that MXNet's users reported, as programs that must run clean.

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "ops/reference_matching.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Ints = std::vector<std::int64_t>;

// Reuses and scribbles on whatever small blocks are free.
void churn_the_heap() {
  std::vector<Ints> blocks;
  for (std::size_t i = 0; i < 1000; ++i) {
    blocks.emplace_back(1 + i % 80, -1);
    (void)full({2}, -1);
  }
  default_engine().wait_all();
}

// MXNet kept an export's data alive but not its shape, and gave null strides.
template <class Managed>
void expect_export_outlives_handles(Managed* (*export_it)(const Array&, const ExportOptions&)) {
  for (const std::size_t rank : {1UL, 7UL, 32UL}) {
    Ints shape(rank, 1);
    shape[0] = 2;
    const std::size_t live = memory_stats().live_bytes;
    Managed* managed = nullptr;
    {
      const Array x = zeros(shape, DType::int64);
      for (int i = 0; i < 100; ++i) assign(x, i);  // So that the last write is still queued.
      assign(x, array<std::int64_t>({0, 5}, shape));
      managed = export_it(x, {});
    }
    churn_the_heap();
    const DLTensor& tensor = managed->dl_tensor;
    EXPECT_EQ(Ints(tensor.shape, tensor.shape + tensor.ndim), shape);
    EXPECT_EQ(Ints(tensor.strides, tensor.strides + tensor.ndim), Ints(rank, 1));
    const auto* data = static_cast<const std::int64_t*>(tensor.data);
    EXPECT_EQ(Ints(data, data + 2), Ints({0, 5}));
    EXPECT_EQ(memory_stats().live_bytes, live + 16);
    managed->deleter(managed);
    default_engine().wait_all();
    EXPECT_EQ(memory_stats().live_bytes, live);
  }
}

TEST(Regression, AnExportKeepsItsShapeStridesAndDataAfterEveryHandleIsGone) {
  expect_export_outlives_handles(to_dlpack);
  expect_export_outlives_handles(to_dlpack_legacy);
}

// MXNet's hand-sized scratch was 8 bytes short.
void run_matching_loop(int rounds, std::int64_t n, std::int64_t m, DType dtype) {
  Rng rng(5);
  std::vector<std::pair<Array, Matching>> samples;
  const std::size_t live = memory_stats().live_bytes;
  std::size_t highest_live = 0;
  for (int round = 0; round < rounds; ++round) {
    const Array scores = rng.uniform({n, m}, {.dtype = dtype});
    const Matching matching = bipartite_matching(scores, {.threshold = 1e-12});
    if (round % (rounds / 10) == 0) samples.emplace_back(scores, matching);
    highest_live = std::max(highest_live, memory_stats().live_bytes);
  }
  for (const auto& [scores, matching] : samples) {
    EXPECT_EQ(
        std::pair(matching.rows.to_vector<std::int64_t>(), matching.cols.to_vector<std::int64_t>()),
        testing::reference_matching(scores.to_vector<double>(), n, m, 1e-12));
  }
  samples.clear();
  default_engine().wait_all();
  EXPECT_LT(highest_live, live + (16 << 20));  // Keeping every round would take 48 MB.
  EXPECT_EQ(memory_stats().live_bytes, live);
}

TEST(Regression, TenThousandMatchingsWithoutAWaitAreRightAndLeaveMemoryFlat) {
  run_matching_loop(10'000, 10, 100, DType::float32);
}

TEST(Regression, MatchingIsRightForOddSizesAndEveryFloatType) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const auto& [n, m] : {std::pair(10, 10), {1, 1}, {7, 13}, {33, 3}, {10, 100}}) {
      run_matching_loop(100, n, m, dtype);
    }
  }
}

// MXNet read before the buffer, on a worker.
TEST(Regression, EmptySlicesAndNegativeIndicesOfASwappedArrayStayInBounds) {
  Ints values(2 * 30 * 31);
  std::iota(values.begin(), values.end(), 0);
  const Array swapped = swapaxes(array(values, {2, 30, 31, 1, 1}), 1, 2);
  Ints expected;
  for (int i = 0; i < 2 * 31 * 30; ++i) {
    expected.push_back(i / 930 * 930 + i % 30 * 31 + i / 30 % 31);
  }

  const Array none = copy(slice(swapped, {1, -1}));
  EXPECT_EQ(none.shape(), Shape({0, 31, 30, 1, 1}));
  EXPECT_EQ(none.to_vector<std::int64_t>(), Ints{});
  const Array both = take(swapped, array<std::int64_t>({0, -1}), 0);
  EXPECT_EQ(both.shape(), swapped.shape());
  EXPECT_EQ(both.to_vector<std::int64_t>(), expected);
  EXPECT_EQ(array<float>({}).shape(), Shape{0});
  for (const std::int64_t index : {2, -3}) {
    EXPECT_THROW(default_engine().wait(take(swapped, array({index}), 0)), OpError);
  }
}

}  // namespace
}  // namespace plait
