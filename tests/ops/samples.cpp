#include "ops/samples.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <sstream>

namespace plait::testing {
namespace {

template <class T>
constexpr bool is_complex = detail::info(dtype_of<T>).kind == detail::Kind::complex;

std::size_t position(const Shape& shape, const Ints& index) {
  std::int64_t at = 0;
  for (auto i = index.end() - std::ssize(shape); const std::int64_t extent : shape) {
    at = at * extent + (extent == 1 ? 0 : *i);
    ++i;
  }
  return at;
}

template <class T>
T wide_value(std::mt19937_64& random) {
  using Limits = std::numeric_limits<std::conditional_t<sizeof(T) == 8, double, float>>;
  const std::uint64_t choice = random() % 24;
  if constexpr (std::same_as<T, bool>) {
    return choice % 2 == 0;
  } else if constexpr (std::integral<T>) {
    if (choice < 2)
      return choice == 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    return static_cast<T>(choice < 8 ? random() % 5 - 2 : choice < 14 ? random() % 70 : random());
  } else {
    const std::array<double, 8> special = {0.0, -0.0, NAN,           INFINITY,
                                           1,   2.5,  Limits::max(), Limits::denorm_min()};
    const int exponent = static_cast<int>(choice < 20 ? random() % 12 : random() % 40) - 4;
    const double value = choice < special.size()
                             ? special[choice]
                             : std::ldexp(std::generate_canonical<double, 53>(random), exponent);
    return T(random() % 2 == 0 ? value : -value);
  }
}

}  // namespace

bool is_real(DType dtype) { return detail::info(dtype).kind == detail::Kind::real; }

std::string describe(const Array& x) {
  std::ostringstream text;
  text << ' ' << x.dtype() << x.shape() << " strides " << x.strides();
  return text.str();
}

Plain Plain::of(const Array& x) {
  return detail::visit_dtype(x.dtype(), [&]<class T>(std::type_identity<T>) -> Plain {
    if constexpr (is_complex<T>) {
      throw TypeError("complex samples are not supported");
    } else {
      const auto elements = x.lease<const T>();
      return tabulate(x.shape(), [&](const Ints& index) -> Number {
        return elements[std::inner_product(index.begin(), index.end(), x.strides().begin(),
                                           std::int64_t{0})];
      });
    }
  });
}

Number Plain::at(const Ints& index) const { return values.at(position(shape, index)); }
Number& Plain::at(const Ints& index) { return values.at(position(shape, index)); }

Plain tabulate(const Shape& shape, const std::function<Number(const Ints&)>& element) {
  Plain table = {shape};
  if (std::ranges::count(shape, 0) > 0) return table;
  for (Ints index(shape.size());;) {
    table.values.push_back(element(index));
    std::size_t axis = shape.size();
    for (; axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis) index[axis - 1] = 0;
    if (axis == 0) return table;
  }
}

Number rounded(Number value, DType dtype) {
  if (dtype == DType::float16) return Float16(static_cast<double>(value));
  if (dtype == DType::bfloat16) return BFloat16(static_cast<double>(value));
  if (dtype == DType::float32) return static_cast<float>(value);
  return dtype == DType::float64 ? static_cast<double>(value) : value;
}

::testing::AssertionResult matches(const Array& actual, const Plain& expected, double ulps,
                                   bool signed_zeros) {
  if (actual.shape() != expected.shape) {
    return ::testing::AssertionFailure()
           << "the shape is " << actual.shape() << ", not " << expected.shape;
  }
  const DType dtype = actual.dtype();
  const int digits = detail::info(dtype).digits;
  const int least_exponent = dtype == DType::float16 ? -14 : dtype == DType::float64 ? -1022 : -126;
  const Plain plain = Plain::of(actual);
  for (std::size_t i = 0; i < plain.values.size(); ++i) {
    const Number got = plain.values[i];
    const Number want = rounded(expected.values.at(i), dtype);
    if (std::isnan(got) && std::isnan(want)) continue;
    if (got == want && (!signed_zeros || std::signbit(got) == std::signbit(want))) continue;
    if (is_real(dtype) && std::isfinite(want) && got != want) {
      const Number ulp = std::ldexp(1.0L, std::max(std::ilogb(want), least_exponent) - digits + 1);
      if (std::abs(got - want) <= ulps * ulp) continue;
    }
    return ::testing::AssertionFailure() << "element " << i << " of " << dtype << actual.shape()
                                         << " is " << got << ", not " << want;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult holds(const Array& actual, DType dtype, const Numbers& expected) {
  if (actual.dtype() != dtype) {
    return ::testing::AssertionFailure() << "the dtype is " << actual.dtype() << ", not " << dtype;
  }
  return matches(reshape(actual, {actual.size()}), {{std::ssize(expected)}, expected}, 0, true);
}

std::vector<std::int64_t> EveryTarget::targets() { return hwy::SupportedAndGeneratedTargets(); }

std::string EveryTarget::name(const ::testing::TestParamInfo<std::int64_t>& target) {
  return hwy::TargetName(target.param);
}

void EveryTarget::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }

void EveryTarget::TearDown() {
  default_engine().wait_all();
  hwy::SetSupportedTargetsForTest(0);
}

Shape EveryTarget::any_shape(int least_rank) {
  Shape shape;
  for (int rank = pick(least_rank, 4); rank > 0; --rank)
    shape.push_back(one_in(30) ? 0 : pick(1, 3));
  if (!shape.empty() && one_in(2)) {
    shape[pick(0, static_cast<int>(shape.size()) - 1)] =
        pick(4, shape.size() < 3 && one_in(4) ? 700 : 70);
  }
  return shape;
}

Shape EveryTarget::part_of(const Shape& shape) {
  if (!one_in(3)) return shape;
  Shape part = std::span(shape).subspan(pick(0, static_cast<int>(shape.size())) / 2);
  for (std::int64_t& extent : part) extent = one_in(2) ? 1 : extent;
  return part;
}

Array EveryTarget::packed_sample(const Shape& shape, DType dtype, Values values) {
  Array x = empty(shape, dtype);
  detail::visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!is_complex<T>) {
      const auto elements = x.lease<T>();
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const auto small = static_cast<double>(random_() % 7) - 3;
        elements[i] = values == Values::wide ? wide_value<T>(random_)
                                             : T(std::is_unsigned_v<T> ? std::abs(small) : small);
      }
    }
  });
  return x;
}

Array EveryTarget::sample(const Shape& shape, DType dtype, Values values) {
  if (one_in(2)) return packed_sample(shape, dtype, values);
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  Shape outer = shape;
  std::vector<Slice> parts;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const int start = pick(0, 1);
    const int step = one_in(4) ? 2 : 1;
    outer[order[axis]] = start + shape[axis] * step;
    parts.push_back({.start = start, .step = step});
  }
  Array x = permute_dims(packed_sample(outer, dtype, values), order);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = slice(x, parts[axis], axis);
    if (one_in(4)) x = flip(x, axis);
  }
  return x;
}

Array EveryTarget::input(const Shape& shape, DType dtype, Values values) {
  return broadcast_to(sample(one_in(3) ? part_of(shape) : shape, dtype, values), shape);
}

}  // namespace plait::testing
