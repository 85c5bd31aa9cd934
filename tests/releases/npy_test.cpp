// Loads the .npy files that freeze.py saved with each release.

#include <gtest/gtest.h>

#include <algorithm>
#include <complex>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

// Compares bytes, so that NaN and the sign of zero count.
template <class T>
void expect_file(const std::string& name, DType dtype, const Shape& shape,
                 const std::vector<T>& expected) {
  int releases = 0;
  for (const fs::path& release : fs::directory_iterator(PLAIT_RELEASES)) {
    if (!fs::exists(release / "SHA256SUMS")) continue;
    ++releases;
    const fs::path path = release / "saved" / (name + ".npy");
    SCOPED_TRACE(path.string());
    const Array x = load(path);
    EXPECT_EQ(x.dtype(), dtype);
    ASSERT_EQ(x.shape(), shape);
    const std::vector<T> values = x.to_vector<T>();
    ASSERT_EQ(values.size(), expected.size());
    EXPECT_TRUE(
        std::ranges::equal(std::as_bytes(std::span(values)), std::as_bytes(std::span(expected))))
        << "the values are " << ::testing::PrintToString(values);
  }
  EXPECT_GT(releases, 0);
}

void expect_ints(const std::string& name, const Shape& shape,
                 const std::vector<std::int64_t>& values) {
  expect_file(name, DType::int32, shape, values);
}

template <class T>
void expect_extremes(const std::string& name) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::is_signed) {
    expect_file<std::int64_t>(name, dtype_of<T>, {2, 3},
                              {0, 1, 2, -1, Limits::min(), Limits::max()});
  } else {
    expect_file<std::uint64_t>(name, dtype_of<T>, {2, 3},
                               {0, 1, 2, 3, (Limits::max() / 2) + 1, Limits::max()});
  }
}

std::vector<double> reals(double least, double most) {
  using Limits = std::numeric_limits<double>;
  return {-0.0, 1.5, least, most, -Limits::infinity(), Limits::quiet_NaN()};
}

std::vector<std::complex<double>> with_imaginary_index(const std::vector<double>& parts) {
  std::vector<std::complex<double>> values;
  values.reserve(parts.size());
  for (const double part : parts) values.emplace_back(part, static_cast<double>(values.size()));
  return values;
}

TEST(Releases, NpyFilesOfBooleansAndIntegersLoad) {
  expect_file<std::int64_t>("bool", DType::bool_, {2, 3}, {1, 0, 0, 1, 1, 0});
  expect_extremes<std::int8_t>("int8");
  expect_extremes<std::int16_t>("int16");
  expect_extremes<std::int32_t>("int32");
  expect_extremes<std::int64_t>("int64");
  expect_extremes<std::uint8_t>("uint8");
  expect_extremes<std::uint16_t>("uint16");
  expect_extremes<std::uint32_t>("uint32");
  expect_extremes<std::uint64_t>("uint64");
}

TEST(Releases, NpyFilesOfRealAndComplexNumbersLoad) {
  const std::vector<double> floats = reals(0x1p-149, std::numeric_limits<float>::max());
  const std::vector<double> doubles = reals(0x1p-1074, std::numeric_limits<double>::max());
  expect_file("float16", DType::float16, {2, 3}, reals(0x1p-24, 65504));
  expect_file("float32", DType::float32, {2, 3}, floats);
  expect_file("float64", DType::float64, {2, 3}, doubles);
  expect_file("complex64", DType::complex64, {2, 3}, with_imaginary_index(floats));
  expect_file("complex128", DType::complex128, {2, 3}, with_imaginary_index(doubles));
}

TEST(Releases, NpyFilesOfViewsAndUnusualShapesLoad) {
  expect_ints("no_axes", {}, {7});
  expect_ints("element", {}, {6});
  expect_ints("empty", {2, 0, 3}, {});
  std::vector<std::int64_t> most_axes(32, 1);
  most_axes.back() = 2;
  expect_ints("most_axes", most_axes, {1, 1});
  expect_ints("transposed", {4, 3}, {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
  expect_ints("sliced", {2, 2}, {5, 7, 9, 11});
  expect_ints("reversed", {3, 2}, {11, 9, 7, 5, 3, 1});
  expect_ints("broadcast", {2, 4}, {0, 1, 2, 3, 0, 1, 2, 3});
  expect_ints("read_only", {3}, {0, 1, 2});
}

}  // namespace
}  // namespace plait
