#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <sstream>

#include "cpu/elementwise_loops.h"
#include "ops/samples.h"

namespace plait::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;
using detail::Rule;
__extension__ using Wide = __int128;

static_assert(!std::is_constructible_v<bool, decltype(Array() == Array())>, "if (a == b)");

// What an operator does to integers, before they wrap, and to reals, before they are rounded.
struct Reference {
  Wide (*integer)(Wide, Wide, Wide);
  double (*real)(double, double, double);
  double ulps = 0;
};

Wide low_half(Wide x) { return static_cast<std::uint64_t>(x); }
Wide times(Wide a, Wide b) { return static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b); }
Wide power(Wide a, Wide b) {
  return b == 0 ? 1 : times(power(times(a, a), b / 2), b % 2 == 0 ? 1 : a);
}
Wide modulo(Wide a, Wide b) { return b == 0 ? 0 : (a % b + b) % b; }

double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return std::copysign(rest != 0 && std::signbit(rest) != std::signbit(b) ? rest + b : rest, b);
}

double floor_quotient(double a, double b) {
  if (b != 0 && std::isinf(a)) return NAN;
  if (std::isinf(b) && a != 0 && a / b == 0 && std::signbit(a / b)) return -1;
  return static_cast<double>(std::floor(static_cast<Number>(a) / b));
}

double least(double a, double b) { return std::isnan(a) || a < b ? a : b; }
double most(double a, double b) { return std::isnan(a) || a > b ? a : b; }

// NOLINTBEGIN(readability-implicit-bool-conversion): the references are as short as can be.
#define OF(Type, expression)                                                              \
  []([[maybe_unused]] Type a, [[maybe_unused]] Type b, [[maybe_unused]] Type c) -> Type { \
    return expression;                                                                    \
  }
#define INTEGER(expression) OF(Wide, expression)
#define REAL(expression) OF(double, expression)
#define BOTH(expression) INTEGER(expression), REAL(expression)

const std::map<std::string, Reference> references = {
    {"add", {BOTH(a + b)}},
    {"subtract", {BOTH(a - b)}},
    {"multiply", {INTEGER(times(a, b)), REAL(a* b)}},
    {"divide", {nullptr, REAL(a / b)}},
    {"floor_divide", {INTEGER(b == 0 ? 0 : (a - modulo(a, b)) / b), REAL(floor_quotient(a, b)), 2}},
    {"remainder", {BOTH(modulo(a, b))}},
    {"pow", {INTEGER(power(a, b)), REAL(std::pow(a, b)), 4}},
    {"minimum", {INTEGER(std::min(a, b)), REAL(least(a, b))}},
    {"maximum", {INTEGER(std::max(a, b)), REAL(most(a, b))}},
    {"clip", {INTEGER(std::min(std::max(a, b), c)), REAL(least(most(a, b), c))}},
    {"where", {BOTH(a != 0 ? b : c)}},
    {"equal", {BOTH(a == b)}},
    {"not_equal", {BOTH(a != b)}},
    {"less", {BOTH(a < b)}},
    {"less_equal", {BOTH(a <= b)}},
    {"greater", {BOTH(a > b)}},
    {"greater_equal", {BOTH(a >= b)}},
    {"logical_and", {BOTH(a != 0 && b != 0)}},
    {"logical_or", {BOTH(a != 0 || b != 0)}},
    {"logical_xor", {BOTH((a != 0) != (b != 0))}},
    {"logical_not", {BOTH(a == 0)}},
    {"bitwise_and", {INTEGER(a & b), nullptr}},
    {"bitwise_or", {INTEGER(a | b), nullptr}},
    {"bitwise_xor", {INTEGER(a ^ b), nullptr}},
    {"bitwise_invert", {INTEGER(~a), nullptr}},
    {"bitwise_left_shift", {INTEGER(b < 0 || b > 63 ? 0 : times(a, Wide{1} << b)), nullptr}},
    {"bitwise_right_shift", {INTEGER(a >> (b < 0 || b > 64 ? 64 : b)), nullptr}},
    {"abs", {INTEGER(a < 0 ? -a : a), REAL(std::abs(a))}},
    {"negative", {BOTH(-a)}},
    {"sqrt", {nullptr, REAL(std::sqrt(a))}},
    {"exp", {nullptr, REAL(std::exp(a)), 4}},
    {"log", {nullptr, REAL(std::log(a)), 4}},
    {"sin", {nullptr, REAL(std::sin(a)), 4}},
    {"cos", {nullptr, REAL(std::cos(a)), 4}},
    {"tanh", {nullptr, REAL(std::tanh(a)), 4}},
    {"floor", {INTEGER(a), REAL(std::floor(a))}},
    {"ceil", {INTEGER(a), REAL(std::ceil(a))}},
    {"round", {INTEGER(a), REAL(std::rint(a))}},
    {"isnan", {INTEGER(0), REAL(std::isnan(a))}},
    {"isfinite", {INTEGER(1), REAL(std::isfinite(a))}},
    {"isinf", {INTEGER(0), REAL(std::isinf(a))}},
    {"signbit", {INTEGER(a < 0), REAL(std::signbit(a))}},
    {"trunc", {INTEGER(a), REAL(std::trunc(a))}},
    {"sign", {INTEGER((a > 0) - (a < 0)), REAL(std::isnan(a) ? a : (a > 0) - (a < 0))}},
    {"positive", {BOTH(a)}},
    {"conj", {BOTH(a)}},
    {"real", {BOTH(a)}},
    {"imag", {BOTH(0)}},
    {"square", {INTEGER(times(a, a)), REAL(a* a)}},
    {"reciprocal", {nullptr, REAL(1 / a)}},
    {"expm1", {nullptr, REAL(std::expm1(a)), 4}},
    {"log1p", {nullptr, REAL(std::log1p(a)), 4}},
    {"log2", {nullptr, REAL(std::log2(a)), 4}},
    {"log10", {nullptr, REAL(std::log10(a)), 4}},
    {"tan", {nullptr, REAL(std::tan(a)), 4}},
    {"asin", {nullptr, REAL(std::asin(a)), 4}},
    {"acos", {nullptr, REAL(std::acos(a)), 4}},
    {"atan", {nullptr, REAL(std::atan(a)), 4}},
    {"sinh", {nullptr, REAL(std::sinh(a)), 4}},
    {"cosh", {nullptr, REAL(std::cosh(a)), 4}},
    {"asinh", {nullptr, REAL(std::asinh(a)), 4}},
    {"acosh", {nullptr, REAL(std::acosh(a)), 4}},
    {"atanh", {nullptr, REAL(std::atanh(a)), 4}},
    {"atan2", {nullptr, REAL(std::atan2(a, b)), 4}},
    {"hypot", {nullptr, REAL(std::hypot(a, b)), 2}},
    {"copysign", {nullptr, REAL(std::copysign(a, b))}},
};
// NOLINTEND(readability-implicit-bool-conversion)

Number wrapped(Wide value, DType dtype) {
  // The only negative result of booleans is ~a, which is -1 for false.
  if (dtype == bool_) return value > 0 || value == -1 ? 1 : 0;
  const Wide range = Wide{1} << 8 * item_size(dtype);
  const Wide rest = modulo(low_half(value), range);
  return static_cast<Number>(rest >> detail::info(dtype).digits == 0 ? rest : rest - range);
}

Plain expected(const detail::ElementwiseInfo& op, const std::vector<Array>& inputs,
               const Shape& shape, DType result) {
  const Reference& reference = references.at(op.name);
  std::vector<Plain> plain;
  DType common = op.rule == Rule::logical ? float64 : result;
  bool reals = is_real(common);
  for (const Array& x : inputs) {
    plain.push_back(Plain::of(x));
    if (op.rule != Rule::predicate) continue;
    common = result_type(common, x.dtype());
    reals = reals || is_real(x.dtype());
  }
  return tabulate(shape, [&](const Ints& index) -> Number {
    std::array<Number, 3> x = {};
    for (std::size_t k = 0; k < plain.size(); ++k) x[k] = plain[k].at(index);
    if (op.rule == Rule::choice) x[0] = x[0] != 0 ? 1 : 0;
    const auto real = [&](int k) { return static_cast<double>(rounded(x[k], common)); };
    if (reals) return reference.real(real(0), real(1), real(2));
    return wrapped(reference.integer(Wide(x[0]), Wide(x[1]), Wide(x[2])), result);
  });
}

bool refuses(const detail::ElementwiseInfo& op, const std::vector<Array>& inputs) {
  const DType common = result_type(inputs.front().dtype(), inputs.back().dtype());
  return is_real(common) ? !references.at(op.name).real
                         : common == bool_ && op.rule == Rule::no_bool;
}

PLAIT_ON_EVERY_TARGET(Elementwise);

TEST_P(Elementwise, EveryOperatorEqualsItsReferenceOnAnyDtypesAndLayouts) {
  for (const detail::ElementwiseInfo& op : detail::elementwise_table) {
    ASSERT_EQ(detail::find_elementwise(op.name), op.id);
    // The next test has these, whose results depend on the dtype's own spacing.
    if (op.id == detail::Elementwise::nextafter || op.id == detail::Elementwise::logaddexp)
      continue;
    for (int round = 0; round < 4 * (static_cast<int>(float64) + 1); ++round) {
      const Shape shape = any_shape();
      std::vector<Array> inputs;
      std::string trace = op.name;
      for (int k = 0; k < op.arity; ++k) {
        const DType dtype = k == 0 || round % 4 < 2 ? static_cast<DType>(round / 4) : any_dtype();
        inputs.push_back(input(k + 1 == op.arity ? shape : part_of(shape), dtype, Values::wide));
        trace += describe(inputs.back());
      }
      if (op.id == detail::Elementwise::pow && !is_real(inputs[1].dtype())) {
        inputs[1] = astype(maximum(inputs[1], 0), inputs[1].dtype());
      }
      const std::vector<ArrayOrScalar> arguments(inputs.begin(), inputs.end());
      if (refuses(op, inputs)) {
        ASSERT_THROW((void)map(op.id, arguments), TypeError) << trace;
        continue;
      }
      const Array result = map(op.id, arguments);
      const Plain right = expected(op, inputs, shape, result.dtype());
      ASSERT_TRUE(matches(result, right, references.at(op.name).ulps, true)) << trace;

      const Array out = sample(shape, result.dtype(), Values::small);
      map(op.id, arguments, out);
      ASSERT_TRUE(matches(out, Plain::of(result))) << trace << " into" << describe(out);
    }
  }
}

TEST_P(Elementwise, NeighboursAndSumsOfExponentialsHoldAtTheExtremes) {
  EXPECT_TRUE(holds(nextafter(array<float>({1, 0, 2}), 2), float32, {0x1.000002p0, 0x1p-149, 2}));
  EXPECT_TRUE(holds(nextafter(array({1.0, INFINITY * 1.0}), 0), float64,
                    {1 - 0x1p-53, std::numeric_limits<double>::max()}));
  EXPECT_THROW((void)nextafter(ones({1}, float16), 2), TypeError);
  const Array a = array<double>({1000, -INFINITY, INFINITY, 1, NAN, std::log(3.0)});
  const Array b = array<double>({1000, -INFINITY, INFINITY, -INFINITY, 0, 0});
  EXPECT_TRUE(matches(logaddexp(a, b),
                      {{6}, {1000 + std::numbers::ln2, -INFINITY, INFINITY, 1, NAN, std::log(4.0)}},
                      1));
}

TEST_P(Elementwise, PowersAndLogarithmsThatAreWholeNumbersAreExact) {
  for (const DType dtype : {float32, float64}) {
    const Array counts = arange(11, dtype);
    EXPECT_TRUE(matches(log10(pow(10, counts)), Plain::of(counts)));
    EXPECT_TRUE(matches(log2(pow(2, counts * 11)), Plain::of(counts * 11)));
    EXPECT_TRUE(matches(pow(pow(counts, 4), 0.25), Plain::of(counts)));
    EXPECT_TRUE(matches(pow(counts, 7), Plain::of(pow(astype(counts, int64), 7))));
  }
}

// Values that the vector forms leave to the C library lie among those that they take.
TEST_P(Elementwise, NoFunctionsBitsDependOnTheNeighboursOrOnTheTargetBeingTheInput) {
  const auto bits = [](const Array& x) {
    const std::vector values = x.to_vector<double>();
    return std::string(reinterpret_cast<const char*>(values.data()),
                       values.size() * sizeof(double));
  };
  const Array x = concat({input({150}, float64, Values::wide), linspace(-3, 3, 53)});
  const Array y = flip(x);
  for (const detail::ElementwiseInfo& op : detail::elementwise_table) {
    if (op.rule != Rule::real && op.id != detail::Elementwise::pow) continue;
    const auto inputs = [&](const Array& a, const Array& b) {
      return op.arity == 1 ? std::vector<ArrayOrScalar>{a} : std::vector<ArrayOrScalar>{a, b};
    };
    const Array together = map(op.id, inputs(x, y));
    const Array in_parts = copy(x);
    for (std::int64_t begin = 0, length = 1; begin < x.size(); begin += length++) {
      const Array part = slice(in_parts, {begin, begin + length});
      const Array other = slice(y, {begin, begin + length});
      map(op.id, inputs(part, other), part);
    }
    EXPECT_EQ(bits(in_parts), bits(together)) << op.name;
  }
}

TEST(Complex, NumbersPromoteAndOnlyWhatNeedsAnOrderIsRefused) {
  using Z = std::complex<float>;
  const Array z = array<float>({3, 0}) + std::complex(0.0, 4.0);
  EXPECT_EQ((z * conj(z) - pow(z, 2)).to_vector<Z>(), (std::vector<Z>{{32, -24}, {32, 0}}));
  EXPECT_TRUE(holds(abs(z), float32, {5, 4}));
  EXPECT_TRUE(holds(logical_not(z - Z(0, 4)), bool_, {0, 1}));
  EXPECT_EQ((array({1}) * Z(0, 1)).dtype(), complex128);
  EXPECT_EQ(sum(z).item<Z>(), Z(3, 8));
  EXPECT_EQ(matmul(z, z).item<Z>(), Z(-23, 24));
  EXPECT_THAT([&] { (void)(z < 1); },
              ThrowsMessage<TypeError>("less: expected real numbers, not complex64"));
  EXPECT_THROW(zeros({2}) += z, TypeError);
}

TEST_P(Elementwise, OverlappingViewsActAsIfTheInputsWereCopiedFirst) {
  for (int round = 0; round < 100; ++round) {
    const int side = pick(1, 20);
    const Array base = sample({side + 2, side + 2}, one_in(2) ? int16 : float32, Values::small);
    const auto window = [&] {
      const int top = pick(0, 2);
      const int left = pick(0, 2);
      const Array part = index(base, {Slice{top, top + side}, Slice{left, left + side}});
      return one_in(3) ? transpose(part) : one_in(3) ? flip(part, pick(0, 1)) : part;
    };
    const Array out = window();
    const Array a = one_in(2) ? out : window();
    const Array b = one_in(4) ? index(window(), {0}) : window();
    const Plain before = Plain::of(a - b);
    subtract(a, b, out);
    ASSERT_TRUE(matches(out, before));
  }
}

TEST_P(Elementwise, ALargeResultIsRightInEveryPieceAndAValueIsTheSameAnywhere) {
  const Array x = input({301, 501}, float32, Values::wide);
  const Array y = input({501}, int16, Values::wide);
  const auto& add = detail::elementwise_table[0];
  EXPECT_TRUE(matches(x + y, expected(add, {x, y}, x.shape(), float32)));
  EXPECT_TRUE(matches(flip(sin(flip(x))), Plain::of(sin(x))));
}

TEST_P(Elementwise, IntegerDivisionIsDefinedForEveryValue) {
  const Array x = array<std::int64_t>({7, -7, 7, lowest, lowest});
  const Array y = array<std::int64_t>({-2, 2, 0, 0, -1});
  EXPECT_TRUE(holds(floor_divide(x, y), int64, {-4, -4, 0, 0, lowest}));
  EXPECT_TRUE(holds(x % y, int64, {-1, 1, 0, 0, 0}));
  EXPECT_TRUE(holds(floor_divide(array<std::int8_t>({-128}), -1), int8, {-128}));
  EXPECT_TRUE(holds(floor_divide(array<int>({INT32_MIN}), -1), int32, {INT32_MIN}));
  EXPECT_TRUE(holds(array<int>({1, 0, -1}) / 0, float64, {INFINITY, NAN, -INFINITY}));
  EXPECT_TRUE(holds(abs(array({lowest})), int64, {lowest}));
  EXPECT_TRUE(holds(array<int>({1, -5}) << 32, int32, {0, 0}));
  EXPECT_TRUE(holds(array<int>({1, -5}) >> -1, int32, {0, -1}));
}

TEST_P(Elementwise, RealsRoundAndKeepTheirSignsAsInNumPy) {
  EXPECT_TRUE(holds(round(array({0.5, 1.5, 2.5, -0.5})), float64, {0, 2, 2, -0.0}));
  EXPECT_TRUE(holds(floor_divide(array({1.0, -0.0, -1.0}), 0.1), float64, {9, -0.0, -10}));
  EXPECT_TRUE(holds(array({4.0, 1.0}) % -2, float64, {-0.0, -1}));
  EXPECT_TRUE(holds(sin(array({-0.0F})), float32, {-0.0}));
  EXPECT_TRUE(holds(exp(array<float>({-INFINITY, 0, 89, NAN})), float32, {0, 1, INFINITY, NAN}));
  EXPECT_TRUE(holds(log(array<float>({-1, 0, 1})), float32, {NAN, -INFINITY, 0}));
}

TEST(Dispatch, OnlyTheDocumentedTargetsAreCompiled) {
#if HWY_ARCH_X86_64 && !defined(PLAIT_SANITIZED) && !defined(__AVX512F__)
  EXPECT_EQ(HWY_TARGETS, HWY_STATIC_TARGET | HWY_AVX2 | HWY_AVX3);
#elif HWY_ARCH_ARM_A64
  EXPECT_EQ(HWY_TARGETS, HWY_STATIC_TARGET);
  EXPECT_THAT(hwy::TargetName(HWY_STATIC_TARGET), ::testing::StartsWith("NEON"));
#else
  GTEST_SKIP() << "this build leaves targets out";
#endif
}

TEST(Dispatch, EachTargetHasLoopsOfItsOwn) {
  std::map<detail::Loop, int> uses;
  for (const std::int64_t target : EveryTarget::targets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_EQ(++uses[elementwise_loop(detail::Elementwise::add, float32)], 1);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Promotion, PairsOfDtypesPromoteAsInNumPy) {
  // NumPy's letters for the dtypes in order; E, for bfloat16, is ours.
  const std::string letters = "?bhilBHILeEfdFD";
  std::istringstream table(
      "?bhilBHILeEfdFD bbhilhildeEfdFD hhhilhildfffdFD iiiiliildddddDD lllllllldddddDD "
      "BhhilBHILeEfdFD HiiilHHILfffdFD IllllIIILddddDD LddddLLLLddddDD eefddefddeffdFD "
      "EEfddEfddfEfdFD fffddffddfffdFD dddddddddddddDD FFFDDFFDDFFFDFD DDDDDDDDDDDDDDD");
  std::string row;
  for (int a = 0; table >> row; ++a) {
    for (int b = 0; b < std::ssize(letters); ++b) {
      EXPECT_EQ(result_type(DType(a), DType(b)), DType(letters.find(row.at(b))))
          << DType(a) << ' ' << DType(b);
    }
  }
}

TEST(Promotion, ANumberTakesTheArraysDtypeUnlessItIsOfAHigherKind) {
  const Array bytes = array<std::uint8_t>({200, 1});
  const Array flags = array({true, false});
  EXPECT_TRUE(holds(bytes + 100, uint8, {44, 101}));
  EXPECT_TRUE(holds(0.5 * bytes, float64, {100, 0.5}));
  EXPECT_TRUE(holds(bytes / 400, float64, {0.5, 0.0025}));
  EXPECT_TRUE(holds(bytes + full({}, 100), int64, {300, 101}));
  EXPECT_TRUE(holds(flags + 1, int64, {2, 1}));
  EXPECT_TRUE(holds(flags + true, bool_, {1, 1}));
  EXPECT_TRUE(holds(full({1}, 0.1, float16) == 0.1, bool_, {1}));
  EXPECT_TRUE(holds(where(flags, array<float>({1, 2}), 0), float32, {1, 0}));
  EXPECT_TRUE(holds(where(flags, 1, 2.5), float64, {1, 2.5}));
  EXPECT_TRUE(holds(clip(bytes, 5, 100), uint8, {100, 5}));
  EXPECT_TRUE(holds(add(1, 2), int64, {3}));
  EXPECT_THAT([&] { (void)(bytes + 300); },
              ThrowsMessage<ValueError>("add: 300 is out of range for uint8"));
}

TEST(Promotion, IntegerNumbersStayIntegersAndIdleBoundsMayBeOutOfRange) {
  const Array bytes = array<std::uint8_t>({255, 0});
  EXPECT_TRUE(holds(clip(bytes, -1, 256), uint8, {255, 0}));
  EXPECT_THROW((void)clip(bytes, 256, 300), ValueError);
  EXPECT_THROW((void)clip(bytes, -2, -1), ValueError);
  constexpr std::uint64_t large = 1ULL << 63;
  EXPECT_TRUE(holds(clip(array({large - 1}), 0, large), uint64, {large - 1}));
  EXPECT_TRUE(holds(where(bytes, 0, large + 1), uint64, {0, large + 1}));
}

TEST(Conditions, AnArrayIsNone) { static_assert(!std::is_constructible_v<bool, Array>); }

PLAIT_ON_EVERY_TARGET(Waves);

TEST_P(Waves, ReachOneAndNeverPassIt) {
  for (const DType dtype : {float32, float64}) {
    const double reach = dtype == float32 ? 1e-3 : 1e-7;
    const Array near = linspace(-reach, reach, 2001, {.dtype = dtype});
    EXPECT_TRUE(holds(cos(zeros({1}, dtype)), dtype, {1}));
    for (const Array& wave :
         {cos(near), -cos(near + std::numbers::pi), sin(near + std::numbers::pi / 2)}) {
      EXPECT_TRUE(holds(max(wave) <= 1, bool_, {1}));
    }
  }
}

TEST(Promotion, OperatorsWidenWhatTheyCannotComputeIn) {
  const Array flags = array({true});
  EXPECT_EQ(sqrt(astype(flags, int8)).dtype(), float16);
  EXPECT_EQ(exp(astype(flags, uint16)).dtype(), float32);
  EXPECT_EQ(log(astype(flags, int32)).dtype(), float64);
  EXPECT_EQ((astype(flags, int8) / flags).dtype(), float64);
  EXPECT_EQ((flags << flags).dtype(), int8);
  EXPECT_EQ((flags % flags).dtype(), int8);
  EXPECT_EQ(round(flags).dtype(), bool_);
  EXPECT_EQ(floor(astype(flags, int16)).dtype(), int16);
}

TEST(Promotion, IntegersCompareExactlyWhateverTheirDtypes) {
  const Array large = array<std::uint64_t>({1ULL << 63, 0});
  EXPECT_TRUE(holds(large > array<std::int64_t>({highest, -1}), bool_, {1, 1}));
  EXPECT_TRUE(holds(large == -1, bool_, {0, 0}));
  EXPECT_TRUE(holds(array({highest}) < 1ULL << 63, bool_, {1}));
  EXPECT_TRUE(holds(array<std::uint8_t>({44}) != 300, bool_, {1}));
}

TEST(InPlace, SignsUpdateTheirLeftSide) {
  const Array x = array({1, 2});
  x += x;
  EXPECT_TRUE(holds(x, int32, {2, 4}));
  x *= 5, x -= 1, x %= 16, x <<= 2, x >>= 1, x |= 1, x &= 15, x ^= 2;
  EXPECT_TRUE(holds(x, int32, {1, 5}));
  EXPECT_TRUE(holds(~-x, int32, {0, 4}));
  EXPECT_TRUE(holds((x <= 1) | (x >= 6), bool_, {1, 0}));
  const Array m = reshape(arange(4.0), {2, 2});
  m += transpose(m);
  m /= 2;
  EXPECT_TRUE(holds(m, float64, {0, 1.5, 1.5, 3}));
}

TEST(InPlace, AResultMayLoseWidthButNotItsSignOrFraction) {
  const Array out = zeros({2}, int16);
  const Array hundred = array<std::int8_t>({100});
  add(hundred, hundred, out);
  EXPECT_TRUE(holds(out, int16, {-56, -56}));
  out += array<std::int64_t>({65536, 1});
  EXPECT_TRUE(holds(out, int16, {-56, -55}));
  EXPECT_THAT([&] { out /= 2; }, ThrowsMessage<TypeError>(HasSubstr("the result is float64")));
  EXPECT_THROW(zeros({1}, uint8) += hundred, TypeError);
}

TEST(InPlace, MisuseIsAnErrorAtTheCallThatChangesNothing) {
  const Array x = array({1, 2, 3});
  EXPECT_THAT([&] { (void)(x + zeros({2})); },
              ThrowsMessage<ValueError>("add: shapes (3) and (2) do not broadcast together"));
  EXPECT_THROW(x += zeros({2, 3}, int32), ValueError);
  EXPECT_THAT([&] { negative(x, broadcast_to(x, {2, 3})); },
              ThrowsMessage<ValueError>(HasSubstr("negative: the array is read-only")));
  EXPECT_THROW((void)(x % zeros({3}, complex64)), TypeError);
  EXPECT_THROW((void)(x + Array()), Error);
  EXPECT_THROW((void)map(detail::Elementwise::add, {}), TypeError);
  EXPECT_EQ(detail::find_elementwise("sum"), std::nullopt);
  Engine other;
  EXPECT_THAT([&] { x += zeros({3}, int32, other); },
              ThrowsMessage<Error>("add: the arrays live on different engines"));
  EXPECT_TRUE(holds(x, int32, {1, 2, 3}));
}

TEST(InPlace, ANegativeIntegerPowerFailsTheResult) {
  EXPECT_THAT(failure_of<ValueError>(pow(array({2}), -1)), HasSubstr("negative power -1"));
}

}  // namespace
}  // namespace plait::testing
