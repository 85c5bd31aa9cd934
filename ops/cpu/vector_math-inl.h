// Vector forms of the functors that the compiler cannot vectorise, for each Highway target.
//
// Highway's functions hold on part of the line. Outside it a form gives NaN, and its loop then asks
// the functor, and so the C library, for that lane. No lane's result depends on another lane.

#if defined(PLAIT_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_VECTOR_MATH_INL_H
#undef PLAIT_VECTOR_MATH_INL_H
#else
#define PLAIT_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include <cstdlib>
#include <limits>
#include <numbers>

#include "cpu/complex_loops.h"
#include "cpu/libmvec-inl.h"
#include "portable/functors.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A power to a constant that is a whole number of halves.
struct PowByHalves : Pow {
  int halves;
};
/// Powers to the constants 2, 3, -1 and 0.5, which need no loop.
struct SquarePow : Pow {};
struct CubePow : Pow {};
struct ReciprocalPow : Pow {};
struct RootPow : Pow {};

template <class T>
class VectorMath {
 public:
  static constexpr hn::ScalableTag<T> d = {};
  using V = hn::Vec<hn::ScalableTag<T>>;
  using Mask = hn::Mask<hn::ScalableTag<T>>;
  struct Complex {
    V real, imag;
  };

  /// The greatest exponent that is worth multiplying out.
  static constexpr int most_factors = 16;

  /// The quickest form of a functor.
  template <class Functor, class... Inputs>
  static HWY_INLINE auto best(Functor functor, Inputs... inputs) {
    if constexpr (!Libmvec<Functor, T>::exists) {
      return of(functor, inputs...);
    } else if constexpr (std::same_as<Functor, Log2> || std::same_as<Functor, Log10>) {
      return unless_whole(V{Libmvec<Functor, T>::of(inputs.raw...)});
    } else if constexpr (std::same_as<Functor, Sin> || std::same_as<Functor, Cos>) {
      return exact_at_ends(functor, inputs..., V{Libmvec<Functor, T>::of(inputs.raw...)});
    } else {
      return V{Libmvec<Functor, T>::of(inputs.raw...)};
    }
  }

  static HWY_INLINE V of(Exp /*f*/, V x) { return only(hn::Le(x, all(overflow)), hn::Exp(d, x)); }
  static HWY_INLINE V of(Expm1 /*f*/, V x) {
    return only(within(x, overflow), hn::CopySign(hn::Expm1(d, x), x));
  }
  static HWY_INLINE V of(Log /*f*/, V x) { return only(is_normal(x), hn::Log(d, x)); }
  static HWY_INLINE V of(Log1p /*f*/, V x) { return only(is_normal(x + all(1)), hn::Log1p(d, x)); }
  static HWY_INLINE V of(Log2 /*f*/, V x) {
    return unless_whole(only(is_normal(x), hn::Log2(d, x)));
  }
  static HWY_INLINE V of(Log10 /*f*/, V x) {
    return unless_whole(only(is_normal(x), hn::Log10(d, x)));
  }

  static HWY_INLINE V of(Sin f, V x) {
    return only(within(x, widest_angle), exact_at_ends(f, x, hn::Sin(d, x)));
  }
  static HWY_INLINE V of(Cos f, V x) {
    return only(within(x, widest_angle), exact_at_ends(f, x, hn::Cos(d, x)));
  }
  static HWY_INLINE V of(Tan /*f*/, V x) { return of(Sin(), x) / of(Cos(), x); }
  static HWY_INLINE V of(Asin /*f*/, V x) { return only(within(x, 1), hn::Asin(d, x)); }
  static HWY_INLINE V of(Acos /*f*/, V x) { return only(within(x, 1), hn::Acos(d, x)); }
  static HWY_INLINE V of(Atan /*f*/, V x) {
    const V diagonal = hn::CopySign(all(std::numbers::pi_v<T> / 4), x);
    return only(hn::IsFinite(x), hn::IfThenElse(hn::Abs(x) == all(1), diagonal, hn::Atan(d, x)));
  }
  static HWY_INLINE V of(Atan2 /*f*/, V y, V x) {
    const V angle = of(Atan(), y / x);
    return hn::IfThenElse(x < all(0), angle + hn::CopySign(all(std::numbers::pi_v<T>), y), angle);
  }

  static HWY_INLINE V of(Sinh /*f*/, V x) { return only(within(x, overflow), hn::Sinh(d, x)); }
  static HWY_INLINE V of(Cosh /*f*/, V x) {
    const V power = of(Exp(), hn::Abs(x));
    return hn::MulAdd(power, all(0.5), all(0.5) / power);
  }
  static HWY_INLINE V of(Tanh /*f*/, V x) { return only(hn::Not(hn::IsNaN(x)), hn::Tanh(d, x)); }
  static HWY_INLINE V of(Asinh /*f*/, V x) { return only(hn::IsFinite(x), hn::Asinh(d, x)); }
  static HWY_INLINE V of(Acosh /*f*/, V x) {
    return only(hn::And(hn::Ge(x, all(1)), hn::IsFinite(x)), hn::Acosh(d, x));
  }
  static HWY_INLINE V of(Atanh /*f*/, V x) { return only(hn::Abs(x) < all(1), hn::Atanh(d, x)); }

  static HWY_INLINE V of(Hypot /*f*/, V x, V y) {
    const V squares = hn::MulAdd(x, x, y * y);
    return only(hn::Or(is_well_scaled(squares), hn::And(x == all(0), y == all(0))),
                hn::Sqrt(squares));
  }
  static HWY_INLINE V of(LogAddExp /*f*/, V a, V b) {
    return hn::Max(a, b) + of(Log1p(), of(Exp(), hn::Neg(hn::Abs(a - b))));
  }

  // With x = m 2^e and m near 1, it is 2^(y e) exp(y log m). The first product is taken exactly.
  // The second multiplies the logarithm's error, so it must be small.
  static HWY_INLINE V of(Pow /*f*/, V x, V y) {
    constexpr hn::RebindToSigned<hn::ScalableTag<T>> bits;
    constexpr int fraction = Limits::digits - 1;
    const auto e = hn::ShiftRight<fraction>(hn::BitCast(bits, x) -
                                            hn::BitCast(bits, all(std::numbers::sqrt2_v<T> / 2)));
    const V log = hn::Log(d, hn::BitCast(d, hn::BitCast(bits, x) - hn::ShiftLeft<fraction>(e)));
    const V twos = y * hn::ConvertTo(d, e);
    const V rounder = all(T(1.5) / Limits::epsilon());  // Leaves a whole number in the low bits.
    const V whole = twos + rounder;
    const V rest = hn::MulSub(y, hn::ConvertTo(d, e), whole - rounder);
    const V scaled = hn::Exp(d, hn::MulAdd(y, log, rest * all(std::numbers::ln2_v<T>)));
    const auto power =
        hn::BitCast(bits, scaled) + hn::ShiftLeft<fraction>(hn::BitCast(bits, whole));
    const Mask accurate = hn::And(within(y * log, 1), within(twos, Limits::max_exponent - 8));
    const Mask plain = hn::AndNot(hn::Round(y + y) == y + y, is_normal(x));  // Not as in 10^-3.
    return unless_whole(only(hn::And(accurate, plain), hn::BitCast(d, power)));
  }
  static HWY_INLINE V of(SquarePow /*f*/, V x, V /*y*/) { return x * x; }
  static HWY_INLINE V of(CubePow /*f*/, V x, V /*y*/) {
    const V square = x * x;
    const V cube = hn::MulAdd(square, x, hn::MulSub(x, x, square) * x);  // With the square's error.
    // An infinity may have the wrong sign. As a NaN, it is left to the scalar functor.
    return hn::MulAdd(cube, all(0), cube);
  }
  static HWY_INLINE V of(ReciprocalPow /*f*/, V x, V /*y*/) { return all(1) / x; }
  static HWY_INLINE V of(RootPow /*f*/, V x, V /*y*/) { return hn::Sqrt(x + all(0)); }  // Not -0.
  // `high + low` has twice the digits, so it rounds as the exact power nearly always would.
  static HWY_INLINE V of(PowByHalves power, V x, V /*y*/) {
    V high = x;
    V low = all(0);
    if (power.halves % 2 != 0) {
      high = hn::Sqrt(only(is_well_scaled(x), x));
      low = hn::NegMulAdd(high, high, x) / (high + high);
    }
    for (int factors = (std::abs(power.halves) - 1) / 2; factors != 0; --factors) {
      const V product = high * x;
      low = hn::MulAdd(low, x, hn::MulSub(high, x, product));
      high = product;
    }
    const Mask in_range = is_well_scaled(hn::Abs(high));
    if (power.halves > 0) return hn::IfThenElse(x == all(0), high, only(in_range, high + low));
    const V near = all(1) / high;
    const V error = hn::NegMulAdd(low, near, hn::NegMulAdd(high, near, all(1)));
    return only(in_range, hn::MulAdd(near, error, near));
  }

  // Complex arithmetic has no fused multiplications, so it gives the functors' bits.

  static HWY_INLINE Complex of(Add /*f*/, Complex a, Complex b) {
    return {a.real + b.real, a.imag + b.imag};
  }
  static HWY_INLINE Complex of(Subtract /*f*/, Complex a, Complex b) {
    return {a.real - b.real, a.imag - b.imag};
  }
  static HWY_INLINE Complex of(ComplexMultiply /*f*/, Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  static HWY_INLINE Complex of(ComplexSquare /*f*/, Complex z) {
    return of(ComplexMultiply(), z, z);
  }
  static HWY_INLINE Complex of(ComplexCube /*f*/, Complex z) {
    return of(ComplexMultiply(), z, of(ComplexSquare(), z));
  }
  static HWY_INLINE Complex of(ComplexDivide /*f*/, Complex a, Complex b) {
    const Mask flat = hn::Ge(hn::Abs(b.real), hn::Abs(b.imag));
    const V larger = hn::IfThenElse(flat, b.real, b.imag);
    const V smaller = hn::IfThenElse(flat, b.imag, b.real);
    const V ratio = smaller / larger;
    const V scale = all(1) / (larger + smaller * ratio);
    return {hn::IfThenElse(flat, a.real + a.imag * ratio, a.real * ratio + a.imag) * scale,
            hn::IfThenElse(flat, a.imag - a.real * ratio, a.imag * ratio - a.real) * scale};
  }
  static HWY_INLINE V of(ComplexAbs /*f*/, Complex z) { return of(Hypot(), z.real, z.imag); }
  static HWY_INLINE Complex of(Exp /*f*/, Complex z) {
    const V size = of(Exp(), z.real);
    return {size * best(Cos(), z.imag), size * best(Sin(), z.imag)};
  }

 private:
  using Limits = std::numeric_limits<T>;
  static constexpr T overflow = sizeof(T) == 4 ? 88 : 706;  // Of `exp`.
  static constexpr T widest_angle = 39000;

  static HWY_INLINE V all(T value) { return hn::Set(d, value); }
  static HWY_INLINE V only(Mask covered, V x) { return hn::IfThenElse(covered, x, hn::NaN(d)); }
  // A NaN stays.
  static HWY_INLINE V clamped(V x) {
    return hn::IfThenElse(hn::Abs(x) > all(1), hn::CopySign(all(1), x), x);
  }
  // The libraries' forms may pass 1, drop the sign of -0, and miss 1 near 0.
  static HWY_INLINE V exact_at_ends(Sin /*f*/, V x, V sine) {
    return hn::IfThenElse(x == all(0), x, clamped(sine));
  }
  static HWY_INLINE V exact_at_ends(Cos /*f*/, V x, V cosine) {
    return hn::IfThenElse(within(x, sizeof(T) == 4 ? 0x1p-12F : 0x1p-27F), all(1), clamped(cosine));
  }
  static HWY_INLINE Mask within(V x, T bound) { return hn::Le(hn::Abs(x), all(bound)); }
  // False for a negative `x`.
  static HWY_INLINE Mask is_normal(V x) {
    return hn::And(hn::Ge(x, all(Limits::min())), hn::Le(x, all(Limits::max())));
  }
  // Whether `x` is positive, and a rounding error of it or of its reciprocal is a normal number.
  static HWY_INLINE Mask is_well_scaled(V x) {
    constexpr T least = Limits::min() / Limits::epsilon() * 4;
    return hn::And(hn::Ge(x, all(least)), hn::Le(x, all(1 / least)));
  }
  // Programs truncate results such as log10(1000), which the C library gets exactly. 0 is exact.
  static HWY_INLINE V unless_whole(V x) {
    return only(hn::Ge(hn::Abs(x - hn::Round(x)), hn::Abs(x) * all(5 * Limits::epsilon())), x);
  }
};

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
