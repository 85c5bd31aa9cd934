// Each kernel against the CPU's, which tests/ops holds to plain references.

#include <complex>

#include "cuda/on_device.h"
#include "ops/samples.h"
#include "plait/ops/detail/layout.h"

namespace plait::testing {
namespace {

using Arrays = std::vector<Array>;
using Operator = std::function<Array(const Arrays&)>;

// The same view, of a copy of the whole buffer.
Array twin_of(const Array& x) {
  const auto count = static_cast<std::int64_t>(x.buffer().size()) / item_size(x.dtype());
  const Array whole = detail::ArrayMaker::view(x, {count}, {1}, 0);
  return detail::ArrayMaker::view(whole.to(gpu), x.shape(), x.strides(), x.offset());
}

// Whether both give equal values, or throw or fail alike.
::testing::AssertionResult agrees(const Operator& apply, const Arrays& inputs, double ulps = 0) {
  Arrays twins;
  std::string described;
  for (const Array& x : inputs) {
    twins.push_back(twin_of(x));
    described += describe(x);
  }
  Array expected;
  Array actual;
  const auto outcome = [&](Array& result, const Arrays& arrays) {
    const std::string text = thrown_by([&] { default_engine().wait(result = apply(arrays)); });
    return text.substr(0, text.find("power"));  // Of several bad elements, any may be named.
  };
  const std::string wanted = outcome(expected, inputs);
  if (const std::string got = outcome(actual, twins); got != wanted) {
    return ::testing::AssertionFailure() << got << ", not: " << wanted << described;
  }
  if (wanted != "nothing was thrown") return ::testing::AssertionSuccess();
  if (actual.device() != gpu || actual.dtype() != expected.dtype()) {
    return ::testing::AssertionFailure()
           << actual.dtype() << " on " << actual.device() << described;
  }
  return matches(actual.to(host), Plain::of(expected), ulps) << described;
}

using CudaOperators = EveryTarget;
INSTANTIATE_TEST_SUITE_P(, CudaOperators, ::testing::Values(EveryTarget::targets().front()),
                         EveryTarget::name);

TEST_P(CudaOperators, EveryRowOfTheTableAgreesOnEveryDtype) {
  for (const detail::ElementwiseInfo& row : detail::elementwise_table) {
    // A device has its own library of these.
    const bool approximate = row.rule == detail::Rule::real || row.id == detail::Elementwise::pow;
    for (int dtype = 0; dtype <= static_cast<int>(DType::float64); ++dtype) {
      const Shape shape = any_shape();
      const bool trigonometric = row.id == detail::Elementwise::sin ||
                                 row.id == detail::Elementwise::cos ||
                                 row.id == detail::Elementwise::tan;
      Arrays inputs;
      for (int k = 0; k < row.arity; ++k) {
        inputs.push_back(input(shape, k > 0 && one_in(3) ? any_dtype() : static_cast<DType>(dtype),
                               trigonometric || one_in(3) ? Values::small : Values::wide));
      }
      const int number = row.arity > 1 && one_in(3) ? pick(0, row.arity - 1) : -1;
      const auto apply = [&](const Arrays& x) {
        std::vector<ArrayOrScalar> operands(x.begin(), x.end());
        if (number >= 0) operands[number] = 2;
        return detail::map(row.id, operands);
      };
      ASSERT_TRUE(agrees(apply, inputs, approximate ? 8 : 0)) << row.name;
    }
  }
}

TEST_P(CudaOperators, VariancesAndBoxesInBatchesAgree) {
  const Arrays boxes = {input({3, 5, 4}, DType::float32, Values::small),
                        input({3, 2, 4}, DType::float32, Values::small)};
  EXPECT_TRUE(agrees([](const Arrays& x) { return batched_box_iou(x[0], x[1]); }, boxes));
  EXPECT_TRUE(agrees([](const Arrays& x) { return var(x[1], 1); }, boxes));
}

TEST_P(CudaOperators, CastsAgreeBetweenEveryPairOfDtypes) {
  for (int from = 0; from <= static_cast<int>(DType::float64); ++from) {
    const Array x = input({5, 7}, static_cast<DType>(from), Values::wide);
    for (int to = 0; to <= static_cast<int>(DType::float64); ++to) {
      ASSERT_TRUE(
          agrees([&](const Arrays& a) { return astype(a[0], static_cast<DType>(to)); }, {x}));
    }
  }
  using Complex = std::complex<double>;
  const Array z = array<Complex>({{1, 2}, {3, -4}}, gpu);
  EXPECT_THAT(astype(flip(z), DType::complex64).to_vector<Complex>(),
              ElementsAre(Complex(3, -4), Complex(1, 2)));
  EXPECT_THAT(astype(ints(2), DType::complex128).to_vector<Complex>(), Each(Complex(2, 0)));
  EXPECT_THAT(full({2}, 1.5, DType::complex64, gpu).to_vector<Complex>(), Each(Complex(1.5, 0)));
  EXPECT_THAT(thrown_by([&] { (void)(z * 2); }), ::testing::HasSubstr("runs only on the CPU"));
  EXPECT_THROW((void)any(z), TypeError);
  EXPECT_THROW((void)astype(z, DType::bool_), TypeError);
}

TEST_P(CudaOperators, WritesToViewsAgreeAlsoWhereTheyOverlapTheirInputs) {
  for (int round = 0; round < 40; ++round) {
    const Shape shape = any_shape(1);
    const auto apply = [round](const Arrays& x) {
      if (round % 4 == 0) assign(slice(x[0], {.step = 2}), 3);
      if (round % 4 == 1) assign(x[0], x[1]);
      if (round % 4 == 2) assign(x[0], flip(x[0]));
      if (round % 4 == 3) maximum(x[0], flip(x[0]), x[0]);
      return x[0];
    };
    ASSERT_TRUE(agrees(apply, {sample(shape, any_dtype(), Values::wide),
                               input(shape, any_dtype(), Values::wide)}));
  }
}

TEST_P(CudaOperators, ReductionsAgreeOverAnyAxes) {
  using detail::Reduction;
  for (const Reduction id : {Reduction::sum, Reduction::mean, Reduction::min, Reduction::max,
                             Reduction::any, Reduction::all}) {
    const Values kind =
        id == Reduction::sum || id == Reduction::mean ? Values::small : Values::wide;
    for (int round = 0; round < 40; ++round) {
      const Shape shape = round == 0   ? Shape{3, 1100}
                          : round == 1 ? Shape{1100, 0, 3}
                                       : any_shape();
      const Array x = input(shape, any_dtype(), kind);
      std::vector<int> axes;
      for (int axis = 0; axis < x.rank(); ++axis) {
        if (round < 2 ? axis == 1 : one_in(2)) axes.push_back(axis);
      }
      ASSERT_TRUE(agrees([&](const Arrays& a) { return detail::reduce(id, a[0], axes, {}); }, {x}));
    }
  }
  // Added one by one, these would be out by a part in a thousand.
  const Array tenths = broadcast_to(full({}, 0.1, DType::float32, gpu), {100'000});
  EXPECT_NEAR(sum(tenths).to_vector<float>()[0], 10'000, 0.01);
}

TEST_P(CudaOperators, TakeAndIndexingAgree) {
  for (int round = 0; round < 40; ++round) {
    const Array x = input(any_shape(1), any_dtype(), Values::wide);
    const int axis = pick(0, x.rank() - 1);
    const std::int64_t length = x.shape()[axis];
    const Array indices =
        Rng(round).integers({pick(0, 3), 2}, -length, std::max<std::int64_t>(length, 1));
    ASSERT_TRUE(agrees([&](const Arrays& a) { return take(a[0], a[1], axis); }, {x, indices}));
  }
  const Array x = input({4, 3, 5}, DType::int16, Values::small);
  EXPECT_TRUE(agrees([](const Arrays& a) { return index(a[0], {a[1], 2, a[1]}); },
                     {x, array<int>({-1, 0, 2})}));
  EXPECT_TRUE(agrees([](const Arrays& a) { return index(a[0], {a[0] > 0}); }, {x}));
  EXPECT_TRUE(agrees([](const Arrays& a) { return stack({a[0], flip(a[0])}, 1); }, {x}));
}

TEST_P(CudaOperators, BadDataFailsTheResultAndSkipsItsDependants) {
  for (const std::int64_t bad : {std::int64_t{4}, std::int64_t{-5}, lowest}) {
    const Array total = ints(1);
    total += take(ints(2), array<std::int64_t>({0, bad, 1, 2}, gpu));
    EXPECT_EQ(failure_of<IndexError>(total),
              "take: index " + std::to_string(bad) + " is out of range for axis 0 of length 4");
    default_engine().clear_failure(total);
    EXPECT_THAT(values(total), Each(1));
  }
  EXPECT_THAT(failure_of<ValueError>(pow(ints(2), -3) + 1), HasSubstr("negative power -3"));
}

TEST_P(CudaOperators, UniformGivesTheCpusBits) {
  Rng here(0x123456789abcdef);
  Rng there = here;
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const double low : {0.0, -2.7}) {
      const Shape shape = {pick(0, 9), 131};
      EXPECT_TRUE(matches(there.uniform(shape, {low, 1, dtype, gpu}).to(host),
                          Plain::of(here.uniform(shape, {low, 1, dtype}))));
    }
  }
}

TEST_P(CudaOperators, BoxIouAndMatchingAgree) {
  Rng rng(3);
  for (int round = 0; round < 40; ++round) {
    const DType dtype = std::array{DType::float16, DType::float32, DType::float64}[round % 3];
    const auto format = round % 2 == 0 ? BoxFormat::corner : BoxFormat::center;
    ASSERT_TRUE(
        agrees([&](const Arrays& x) { return box_iou(x[0], x[1], format); },
               {rng.uniform({2, pick(0, 5), 4}, {.dtype = dtype}), rng.uniform({pick(1, 9), 4})}));

    const MatchingOptions options = {one_in(2) ? 0 : 1.5, one_in(2), pick(-1, 3)};
    const auto match = [&](const Arrays& x) {
      const auto [rows, cols] = bipartite_matching(x[0], options);
      return concat({rows, cols}, -1);
    };
    ASSERT_TRUE(agrees(match, {input({pick(1, 3), pick(0, 9), pick(0, 9)}, any_dtype(),
                                     one_in(2) ? Values::small : Values::wide)}));
  }
}

TEST_P(CudaOperators, TheOthersSayHowToReachTheCpu) {
  const Array x = ones({6, 6}, DType::float32, gpu);
  const Array here = x.to(host);
  for (const auto& call : std::vector<std::function<void()>>{
           [&] { (void)matmul(x, x); }, [&] { (void)matmul(here, x); }, [&] { (void)sort(x); },
           [&] { (void)argsort(x); }, [&] { (void)topk(x, 1); }, [&] { (void)prod(x); },
           [&] { (void)argmax(x); }, [&] { (void)argmin(x); }, [&] { (void)cumulative_sum(x, 0); },
           [&] { (void)box_nms(x); }, [&] { assign(x, {ints(0)}, 1); }}) {
    EXPECT_THAT(call, ThrowsMessage<Error>(AllOf(HasSubstr("cuda(0)"), HasSubstr(".to(cpu)"))));
  }
}

}  // namespace
}  // namespace plait::testing
