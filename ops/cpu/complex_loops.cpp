#include "cpu/complex_loops.h"

#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <numbers>
#include <utility>

#include "portable/convert.h"
#include "portable/functors.h"

namespace plait::detail {
namespace {

template <class T>
class ComplexLoops {
  using C = std::complex<T>;

 public:
  static Loop find(Elementwise id) {
    using enum Elementwise;
    // clang-format off
    switch (id) {
      case add:        return loop<Add, C, C>;
      case subtract:   return loop<Subtract, C, C>;
      case divide:     return loop<ComplexDivide, C, C>;
      case equal:      return loop<Equal, C, C>;
      case not_equal:  return loop<NotEqual, C, C>;
      case where:      return choose;
      case negative:   return loop<Negative, C>;
      case positive:   return loop<Identity, C>;
      case reciprocal: return loop<Reciprocal, C>;
      case sqrt:       return loop<Sqrt, C>;
      case exp:        return loop<Exp, C>;
      case log:        return loop<Log, C>;
      case log10:      return loop<Log10, C>;
      case sin:        return loop<Sin, C>;
      case cos:        return loop<Cos, C>;
      case tan:        return loop<Tan, C>;
      case asin:       return loop<Asin, C>;
      case acos:       return loop<Acos, C>;
      case atan:       return loop<Atan, C>;
      case sinh:       return loop<Sinh, C>;
      case cosh:       return loop<Cosh, C>;
      case asinh:      return loop<Asinh, C>;
      case acosh:      return loop<Acosh, C>;
      case atanh:      return loop<Atanh, C>;
      case multiply:   return loop<ComplexMultiply, C, C>;
      case pow:        return loop<Power, C, C>;
      case square:     return loop<ComplexSquare, C>;
      case abs:        return loop<ComplexAbs, C>;
      case real:       return unary([](C z) { return z.real(); });
      case imag:       return unary([](C z) { return z.imag(); });
      case conj:       return unary([](C z) { return std::conj(z); });
      case sign:       return unary([](C z) { return z == C() ? C() : z / std::abs(z); });
      case round:      return unary([](C z) { return C(Round()(z.real()), Round()(z.imag())); });
      case log2:       return unary([](C z) { return std::log(z) / std::numbers::ln2_v<T>; });
      case log1p:      return unary([](C z) { return log_of_one_plus(z); });
      case expm1:      return unary([](C z) { return exp_less_one(z); });
      case tanh:       return unary([](C z) { return hyperbolic_tangent(z); });
      case isnan:      return unary([](C z) { return std::isnan(z.real()) || std::isnan(z.imag()); });
      case isinf:      return unary([](C z) { return std::isinf(z.real()) || std::isinf(z.imag()); });
      case isfinite:   return unary([](C z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); });
      default:         return nullptr;
    }
    // clang-format on
  }

 private:
  template <class Functor, class... Inputs>
  static void loop(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
    auto* result = reinterpret_cast<decltype(Functor()(Inputs()...))*>(data[0]);
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      const std::array at = {data[k + 1]...};
      const std::array step = {steps[k + 1]...};
      for (std::int64_t i = 0; i < count; ++i)
        result[i] = Functor()(load<Inputs>(at[k] + i * step[k])...);
    }(std::index_sequence_for<Inputs...>());
  }
  template <class Functor>
  static Loop unary(Functor /*functor*/) {
    return loop<Functor, C>;
  }
  struct Power {
    C operator()(C base, C exponent) const { return power(base, exponent); }
  };

  // `where` chooses an address, since a branch on each element would be mispredicted.
  static void choose(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
    const auto [result, condition] = std::array{data[0], data[1]};
    const std::int64_t spacing = steps[1];
    const std::array at = {data[3], data[2]};
    const std::array step = {steps[3], steps[2]};
    for (std::int64_t i = 0; i < count; ++i) {
      const std::size_t k = load<bool>(condition + i * spacing) ? 1 : 0;
      std::memmove(result + i * sizeof(C), at[k] + i * step[k], sizeof(C));
    }
  }

  static C times(C a, C b) { return ComplexMultiply()(a, b); }

  // Small whole powers are multiplied out, so that i squared is exactly -1.
  static C power(C base, C exponent) {
    const T n = exponent.real();
    if (exponent.imag() != 0 || n != std::trunc(n) || std::abs(n) >= 100) {
      return base == C() && n > 0 ? C() : std::exp(times(exponent, std::log(base)));
    }
    auto bits = static_cast<unsigned>(std::abs(n));
    if (bits == 0) return 1;
    for (; bits % 2 == 0; bits /= 2) base = times(base, base);
    C result = base;
    while ((bits /= 2) != 0) {
      base = times(base, base);
      if (bits % 2 != 0) result = times(result, base);
    }
    return n < 0 ? T(1) / result : result;
  }

  // At infinity, the Array API and C differ on the sign of the imaginary 0.
  static C hyperbolic_tangent(C z) {
    const C result = std::tanh(z);
    return std::isinf(z.real()) ? C(result.real(), std::copysign(T(0), z.imag())) : result;
  }

  static bool is_small(C z) { return std::abs(z.real()) < T(0.5) && std::abs(z.imag()) < T(0.5); }

  static C log_of_one_plus(C z) {
    if (!is_small(z)) return std::log(T(1) + z);
    const auto [x, y] = std::pair(z.real(), z.imag());
    return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
  }

  static C exp_less_one(C z) {
    if (!is_small(z)) return std::exp(z) - T(1);
    const auto [x, y] = std::pair(z.real(), z.imag());
    const T half_sine = std::sin(y / 2);
    return {std::expm1(x + T(0)) * std::cos(y) - 2 * half_sine * half_sine,
            std::exp(x) * std::sin(y)};
  }
};

}  // namespace

Loop complex_loop(Elementwise id, DType dtype) {
  return dtype == DType::complex64 ? ComplexLoops<float>::find(id) : ComplexLoops<double>::find(id);
}

}  // namespace plait::detail
