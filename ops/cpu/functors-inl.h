// What each elementwise operator does to one element. The compiler turns a functor into vector code
// for each Highway target; one that it cannot has a `vector` form too.

#if defined(PLAIT_FUNCTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_FUNCTORS_INL_H
#undef PLAIT_FUNCTORS_INL_H
#else
#define PLAIT_FUNCTORS_INL_H
#endif

#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "plait/ops/detail/message.h"
#include "plait/ops/error.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// `x` in a type whose overflow wraps.
template <class T>
auto wrapping(T x) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  } else {
    return x;
  }
}

/// `value`, or a NaN if `x` is one. GCC does not vectorise nested uses of the plain spelling.
template <class T>
T unless_nan(T x, T value) {
  if constexpr (std::floating_point<T>) {
    using Bits = hwy::MakeUnsigned<T>;
    const Bits nan = std::bit_cast<Bits>(std::numeric_limits<T>::quiet_NaN());
    return std::bit_cast<T>(std::bit_cast<Bits>(value) | (nan & -static_cast<Bits>(std::isnan(x))));
  }
  return value;
}

// clang-format off
struct Add      { template <class T> T operator()(T a, T b) const { return T(wrapping(a) + wrapping(b)); } };
struct Subtract { template <class T> T operator()(T a, T b) const { return T(wrapping(a) - wrapping(b)); } };
struct Negative { template <class T> T operator()(T x) const { return T(-wrapping(x)); } };
struct Divide   { template <class T> T operator()(T a, T b) const { return a / b; } };
struct Sqrt     { template <class T> T operator()(T x) const { return std::sqrt(x); } };

struct IsNan    { template <class T> bool operator()(T x) const { return std::isnan(x); } };
struct IsFinite { template <class T> bool operator()(T x) const { return std::isfinite(x); } };

struct Equal        { template <class T> bool operator()(T a, T b) const { return a == b; } };
struct NotEqual     { template <class T> bool operator()(T a, T b) const { return a != b; } };
struct Less         { template <class T> bool operator()(T a, T b) const { return a < b; } };
struct LessEqual    { template <class T> bool operator()(T a, T b) const { return a <= b; } };
struct Greater      { template <class T> bool operator()(T a, T b) const { return a > b; } };
struct GreaterEqual { template <class T> bool operator()(T a, T b) const { return a >= b; } };

struct And { template <class T> T operator()(T a, T b) const { return T(a & b); } };
struct Or  { template <class T> T operator()(T a, T b) const { return T(a | b); } };
struct Xor { template <class T> T operator()(T a, T b) const { return T(a ^ b); } };

struct Minimum { template <class T> T operator()(T a, T b) const { return unless_nan(a, a < b ? a : b); } };
struct Maximum { template <class T> T operator()(T a, T b) const { return unless_nan(a, a > b ? a : b); } };
struct Clip    { template <class T> T operator()(T x, T low, T high) const { return Minimum()(Maximum()(x, low), high); } };
struct Where   { template <class T> T operator()(bool first, T a, T b) const { return first ? a : b; } };

struct Floor {
  template <std::integral T> T operator()(T x) const { return x; }
  template <class T> T operator()(T x) const { return std::floor(x); }
};
struct Ceil {
  template <std::integral T> T operator()(T x) const { return x; }
  template <class T> T operator()(T x) const { return std::ceil(x); }
};
struct Round {
  template <std::integral T> T operator()(T x) const { return x; }
  template <class T> T operator()(T x) const { return std::nearbyint(x); }
};
struct Abs {
  template <std::unsigned_integral T> T operator()(T x) const { return x; }
  template <std::signed_integral T> T operator()(T x) const { return x < 0 ? Negative()(x) : x; }
  template <class T> T operator()(T x) const { return std::fabs(x); }
};
struct Multiply {
  bool operator()(bool a, bool b) const { return a && b; }
  template <class T> T operator()(T a, T b) const { return T(wrapping(a) * wrapping(b)); }
};
struct Not {
  bool operator()(bool x) const { return !x; }
  template <class T> T operator()(T x) const { return T(~x); }
};
// clang-format on

struct LeftShift {
  template <class T>
  T operator()(T a, T b) const {
    return wrapping(b) < 8 * sizeof(T) ? T(wrapping(a) << b) : T(0);
  }
};

struct RightShift {
  template <class T>
  T operator()(T a, T b) const {
    return T(wrapping(b) < 8 * sizeof(T) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1);
  }
};

/// Whether division towards zero, having left `rest`, rounded up.
template <class T>
bool rounded_up(T rest, T divisor) {
  if constexpr (std::is_signed_v<T>) return rest != 0 && (rest < 0) != (divisor < 0);
  return false;
}

struct Remainder {
  template <std::integral T>
  T operator()(T a, T b) const {
    if (b == 0 || (std::is_signed_v<T> && b == T(-1))) return 0;  // The instruction could trap.
    return T(rounded_up(T(a % b), b) ? a % b + b : a % b);
  }
  template <class T>
  T operator()(T a, T b) const {
    const T rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(T(0), b) : rounded_up(rest, b) ? rest + b : rest;
  }
};

struct FloorDivide {
  template <std::integral T>
  T operator()(T a, T b) const {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return Negative()(a);
    return T(rounded_up(T(a % b), b) ? a / b - 1 : a / b);
  }
  // floor(a / b) would be wrong where the quotient rounds to a whole number, as in 1 // 0.1.
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    const T nearly_whole = (a - rest) / b - T(rounded_up(rest, b));
    if (nearly_whole == 0) return std::copysign(T(0), a / b);
    const T below = std::floor(nearly_whole);
    return nearly_whole - below > T(0.5) ? below + 1 : below;
  }
};

struct Pow {
  template <std::integral T>
  T operator()(T base, T exponent) const {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) {
        fail<ValueError>("pow", "an integer cannot be raised to the negative power ", exponent,
                         "; convert it with astype");
      }
    }
    T power = 1;
    for (; exponent != 0; exponent /= 2, base = Multiply()(base, base)) {
      if (exponent % 2 != 0) power = Multiply()(power, base);
    }
    return power;
  }
  template <class T>
  T operator()(T base, T exponent) const {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
};

// Highway's approximations hold on part of the line. `covers` marks those lanes, and the others,
// NaN among them, get the plain form.

// clang-format off
struct Exp {
  template <class T> T operator()(T x) const { return std::exp(x); }
  template <class D, class V> static V vector(D d, V x) { return hn::Exp(d, x); }
  template <class D, class V> static auto covers(D d, V x) {
    return hn::Le(x, hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 88 : 706));
  }
};
struct Log {
  template <class T> T operator()(T x) const { return std::log(x); }
  template <class D, class V> static V vector(D d, V x) { return hn::Log(d, x); }
  template <class D, class V> static auto covers(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    return hn::And(hn::Ge(x, hn::Set(d, Limits::min())), hn::Le(x, hn::Set(d, Limits::max())));
  }
};
template <class D, class V> V within_one(D d, V x) { return hn::Min(hn::Max(x, hn::Set(d, -1)), hn::Set(d, 1)); }
struct Sin {
  template <class T> T operator()(T x) const { return std::sin(x); }
  template <class D, class V> static V vector(D d, V x) {
    return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, within_one(d, hn::Sin(d, x)));  // It drops the sign of -0.
  }
  template <class D, class V> static auto covers(D d, V x) { return hn::Le(hn::Abs(x), hn::Set(d, 39000)); }
};
struct Cos {
  template <class T> T operator()(T x) const { return std::cos(x); }
  template <class D, class V> static V vector(D d, V x) {
    const V tiny = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 0x1p-12F : 0x1p-27F);  // It misses 1 there.
    return hn::IfThenElse(hn::Lt(hn::Abs(x), tiny), hn::Set(d, 1), within_one(d, hn::Cos(d, x)));
  }
  template <class D, class V> static auto covers(D d, V x) { return Sin::covers(d, x); }
};
struct Tanh {
  template <class T> T operator()(T x) const { return std::tanh(x); }
  template <class D, class V> static V vector(D d, V x) { return hn::Tanh(d, x); }
  template <class D, class V> static auto covers(D /*d*/, V x) { return hn::Not(hn::IsNaN(x)); }
};
// clang-format on

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
