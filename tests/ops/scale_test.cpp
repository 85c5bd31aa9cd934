// What only shows at full size. Sanitizers would change the figures and take minutes.

#include <gtest/gtest.h>

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "plait/ops.h"
#include "plait/storage.h"

namespace plait {
namespace {

// Starts the measurement of `peak_resident_megabytes`.
void reset_peak() { std::ofstream("/proc/self/clear_refs") << 5; }

std::int64_t peak_resident_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  std::int64_t kilobytes = INT64_MAX;
  status >> kilobytes;
  return kilobytes / 1024;
}

TEST(Scale, AccumulatingLargeProductsWithoutAWaitStaysUnder500Megabytes) {
  reset_peak();
  const Array x = ones({128, 4096}, DType::float32);
  const Array y = full_like(x, 2);
  const Array w = zeros({4096, 4096}, DType::float32);
  for (int round = 0; round < 100; ++round) w += matmul(transpose(x), y);
  EXPECT_TRUE(all(w == 100 * 128 * 2).to_vector<bool>()[0]);
  EXPECT_LT(peak_resident_megabytes(), 500);
}

TEST(Scale, LargeArraysOfZerosLeaveTheCacheToBlocksThatCanBeUsedAgain) {
  Engine engine;
  trim_memory();
  for (int round = 0; round < 3; ++round) {
    const Array x = zeros({4096, 4096}, DType::float32, engine);
    EXPECT_EQ(x.lease<const float>()[4096], 0);
    x.lease<float>()[4096] = 1;
  }
  engine.wait_all();
  EXPECT_LT(memory_stats().cached_bytes, 64 << 20);
}

TEST(Scale, AddingTenThousandFreshHostArraysWithoutAWaitStaysBounded) {
  reset_peak();
  const std::vector<float> host(1 << 20, 1);
  const Array total = zeros({std::ssize(host)}, DType::float32);
  for (int round = 0; round < 10'000; ++round) total += array(host);
  EXPECT_TRUE(all(total == 10'000).to_vector<bool>()[0]);
  EXPECT_LT(peak_resident_megabytes(), 500);
}

TEST(Scale, ALoopWhoseArrayShrinksHoldsFewOfItsSteps) {
  trim_memory();
  reset_peak();
  Array u = ones({10'000'000});
  for (int step = 0; step < 30; ++step) u = slice(u, {1}) + slice(u, {0, -1});
  EXPECT_EQ(index(u, {0}).item<double>(), 1 << 30);
  EXPECT_LT(peak_resident_megabytes(), 700);  // The pool may keep 256 of them.
}

TEST(Scale, Float32SumsGoOnPastTwoToThe24) {
  constexpr std::int64_t count = 20'000'000;
  const Array x = ones({count, 2}, DType::float32);
  const Array column = index(x, {ellipsis, 0});
  const std::vector<float> both = {count, count};
  EXPECT_EQ(index(cumulative_sum(column), {-1}).item<float>(), count);
  EXPECT_EQ(index(cumulative_sum(x, 0), {-1}).to_vector<float>(), both);
  EXPECT_EQ(matmul(column, column).item<float>(), count);
  EXPECT_EQ(matmul(column, x).to_vector<float>(), both);
  EXPECT_EQ(matmul(transpose(x), column).to_vector<float>(), both);
}

// To compare every pair would take hours.
TEST(Scale, AMillionSparseBoxesAreSuppressedInOneClassOrInMany) {
  constexpr std::int64_t count = 1'000'000;
  const Array pair = floor_divide(arange(count), 2);  // Each box comes twice.
  const Array x = pair % 700 * 2;
  const Array y = floor_divide(pair, 700) * 2;
  const Array scores = Rng(1).integers({count}, 1, count);
  const Array boxes = astype(stack({pair % 10'000, scores, x, y, x + 1, y + 1}, 1), DType::float32);
  for (const int id_index : {-1, 0}) {
    const Array kept = index(box_nms(boxes, {.id_index = id_index}), {ellipsis, 1}) > 0;
    EXPECT_EQ(sum(kept).item<std::int64_t>(), count / 2);
  }
}

TEST(Scale, MoreThreadsMultiplyThanBlasHasBuffers) {
  constexpr int threads = 256;
  constexpr std::int64_t depth = 2048;
  Engine engine({.threads = threads});
  const Array a = ones({512, depth}, DType::float32, engine);
  // OpenBLAS warns whenever they run out, and only at times goes on to crash.
  ::testing::internal::CaptureStderr();
  const Array product = matmul(broadcast_to(a, {threads, 512, depth}), transpose(a));
  EXPECT_TRUE(all(product == depth).item<bool>());
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Scale, IndicesPassTwoToThe31) {
  const Array x = zeros({(std::int64_t{1} << 31) + 5}, DType::uint8);
  assign(x, {-1}, 7);
  EXPECT_EQ(sum(x).to_vector<std::uint64_t>()[0], 7);
  EXPECT_EQ(argmax(x).to_vector<std::int64_t>()[0], 2147483652);
  EXPECT_EQ(take(x, argmax(x)).to_vector<int>()[0], 7);
}

}  // namespace
}  // namespace plait
