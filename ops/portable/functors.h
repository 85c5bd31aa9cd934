#pragma once

// What each elementwise operator does to one element.

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "plait/ops/detail/message.h"
#include "plait/ops/error.h"
#include "portable/portable.h"

namespace plait::detail {

/// Which of `Add`, `Multiply`, `Minimum` and `Maximum` a reduction joins its elements with.
enum class Fold : std::uint8_t { sum, prod, min, max };

/// `x` in a type whose overflow wraps.
template <class T>
PLAIT_PORTABLE auto wrapping(T x) {
  if constexpr (std::integral<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  } else {
    return x;
  }
}

/// `value`, or a NaN if `x` is one. GCC does not vectorise nested uses of the plain spelling.
template <class T>
PLAIT_PORTABLE T unless_nan(T x, T value) {
  if constexpr (std::floating_point<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    const Bits nan = std::bit_cast<Bits>(std::numeric_limits<T>::quiet_NaN());
    return std::bit_cast<T>(std::bit_cast<Bits>(value) | (nan & -static_cast<Bits>(std::isnan(x))));
  }
  return value;
}

// clang-format off
struct Add      { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(wrapping(a) + wrapping(b)); } };
struct Subtract { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(wrapping(a) - wrapping(b)); } };
struct Negative { template <class T> PLAIT_PORTABLE T operator()(T x) const { return T(-wrapping(x)); } };
struct Divide   { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return a / b; } };
struct Sqrt     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::sqrt(x); } };
struct Exp      { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::exp(x); } };
struct Log      { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::log(x); } };
struct Sin      { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::sin(x); } };
struct Cos      { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::cos(x); } };
struct Tanh     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::tanh(x); } };
struct Expm1    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::expm1(x); } };
struct Log1p    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::log1p(x); } };
struct Log2     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::log2(x); } };
struct Log10    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::log10(x); } };
struct Tan      { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::tan(x); } };
struct Asin     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::asin(x); } };
struct Acos     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::acos(x); } };
struct Atan     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::atan(x); } };
struct Sinh     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::sinh(x); } };
struct Cosh     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::cosh(x); } };
struct Asinh    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::asinh(x); } };
struct Acosh    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::acosh(x); } };
struct Atanh    { template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::atanh(x); } };

struct Atan2     { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return std::atan2(a, b); } };
struct Hypot     { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return std::hypot(a, b); } };
struct CopySign  { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return std::copysign(a, b); } };
struct NextAfter { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return std::nextafter(a, b); } };

struct Identity { template <class T> PLAIT_PORTABLE T operator()(T x) const { return x; } };
struct Zero     { template <class T> PLAIT_PORTABLE T operator()(T /*x*/) const { return T(0); } };

struct IsNan    { template <class T> PLAIT_PORTABLE bool operator()(T x) const { return std::isnan(x); } };
struct IsFinite { template <class T> PLAIT_PORTABLE bool operator()(T x) const { return std::isfinite(x); } };
struct IsInf    { template <class T> PLAIT_PORTABLE bool operator()(T x) const { return std::isinf(x); } };
struct SignBit  { template <class T> PLAIT_PORTABLE bool operator()(T x) const { return std::signbit(x); } };

struct Equal        { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a == b; } };
struct NotEqual     { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a != b; } };
struct Less         { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a < b; } };
struct LessEqual    { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a <= b; } };
struct Greater      { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a > b; } };
struct GreaterEqual { template <class T> PLAIT_PORTABLE bool operator()(T a, T b) const { return a >= b; } };

struct And { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(a & b); } };
struct Or  { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(a | b); } };
struct Xor { template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(a ^ b); } };

// GCC would branch on each element to choose among bools, or with AVX-512 among 8-byte numbers.
struct Minimum {
  PLAIT_PORTABLE bool operator()(bool a, bool b) const { return And()(a, b); }
  template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return unless_nan(a, a < b ? a : b); }
};
struct Maximum {
  PLAIT_PORTABLE bool operator()(bool a, bool b) const { return Or()(a, b); }
  template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return unless_nan(a, a > b ? a : b); }
};
struct Where {
  using Bits = std::uint64_t;
  PLAIT_PORTABLE bool operator()(bool first, bool a, bool b) const { return Or()(And()(first, a), And()(!first, b)); }
  PLAIT_PORTABLE Bits operator()(bool first, Bits a, Bits b) const { return ((a ^ b) & -static_cast<Bits>(first)) ^ b; }
  PLAIT_PORTABLE double operator()(bool first, double a, double b) const {
    return std::bit_cast<double>((*this)(first, std::bit_cast<Bits>(a), std::bit_cast<Bits>(b)));
  }
  template <class T> PLAIT_PORTABLE T operator()(bool first, T a, T b) const { return first ? a : b; }
};
struct Clip { template <class T> PLAIT_PORTABLE T operator()(T x, T low, T high) const { return Minimum()(Maximum()(x, low), high); } };

struct Floor {
  template <std::integral T> PLAIT_PORTABLE T operator()(T x) const { return x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::floor(x); }
};
struct Ceil {
  template <std::integral T> PLAIT_PORTABLE T operator()(T x) const { return x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::ceil(x); }
};
struct Round {
  template <std::integral T> PLAIT_PORTABLE T operator()(T x) const { return x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::nearbyint(x); }
};
struct Trunc {
  template <std::integral T> PLAIT_PORTABLE T operator()(T x) const { return x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::trunc(x); }
};
struct Sign {
  template <std::unsigned_integral T> PLAIT_PORTABLE T operator()(T x) const { return T(x != 0); }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return unless_nan(x, T(T(x > 0) - T(x < 0))); }
};
struct Abs {
  template <std::unsigned_integral T> PLAIT_PORTABLE T operator()(T x) const { return x; }
  template <std::signed_integral T> PLAIT_PORTABLE T operator()(T x) const { return x < 0 ? Negative()(x) : x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return std::fabs(x); }
};
struct Multiply {
  PLAIT_PORTABLE bool operator()(bool a, bool b) const { return a && b; }
  template <class T> PLAIT_PORTABLE T operator()(T a, T b) const { return T(wrapping(a) * wrapping(b)); }
};
struct Square     { template <class T> PLAIT_PORTABLE T operator()(T x) const { return Multiply()(x, x); } };
struct Reciprocal { template <class T> PLAIT_PORTABLE T operator()(T x) const { return T(1) / x; } };
struct Not {
  PLAIT_PORTABLE bool operator()(bool x) const { return !x; }
  template <class T> PLAIT_PORTABLE T operator()(T x) const { return T(~x); }
};
// clang-format on

struct LogAddExp {
  template <class T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    const T gap = a == b ? T(0) : std::fabs(a - b);  // Equal infinities have no difference.
    return Maximum()(a, b) + std::log1p(std::exp(-gap));
  }
};

struct LeftShift {
  template <class T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    return wrapping(b) < 8 * sizeof(T) ? T(wrapping(a) << b) : T(0);
  }
};

struct RightShift {
  template <class T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    return T(wrapping(b) < 8 * sizeof(T) ? a >> b : a >> (8 * sizeof(T) - 1) >> 1);
  }
};

/// Whether division towards zero, having left `rest`, rounded up.
template <class T>
PLAIT_PORTABLE bool rounded_up(T rest, T divisor) {
  if constexpr (std::is_signed_v<T>) return rest != 0 && (rest < 0) != (divisor < 0);
  return false;
}

struct Remainder {
  template <std::integral T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    if (b == 0 || (std::is_signed_v<T> && b == T(-1))) return 0;  // The instruction could trap.
    return T(rounded_up(T(a % b), b) ? a % b + b : a % b);
  }
  template <class T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    const T rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(T(0), b) : rounded_up(rest, b) ? rest + b : rest;
  }
};

struct FloorDivide {
  template <std::integral T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == T(-1)) return Negative()(a);
    return T(rounded_up(T(a % b), b) ? a / b - 1 : a / b);
  }
  // floor(a / b) would be wrong where the quotient rounds to a whole number, as in 1 // 0.1.
  template <class T>
  PLAIT_PORTABLE T operator()(T a, T b) const {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    const T nearly_whole = (a - rest) / b - T(rounded_up(rest, b));
    if (nearly_whole == 0) return std::copysign(T(0), a / b);
    const T below = std::floor(nearly_whole);
    return nearly_whole - below > T(0.5) ? below + 1 : below;
  }
};

struct Pow {
  [[noreturn]] static void refuse(std::int64_t exponent) {
    fail<ValueError>("pow", "an integer cannot be raised to the negative power ", exponent,
                     "; convert it with astype");
  }

  template <std::integral T>
  PLAIT_PORTABLE T operator()(T base, T exponent) const {
#ifndef __CUDA_ARCH__  // A kernel looks before it calls.
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) refuse(exponent);
    }
#endif
    T power = 1;
    for (; exponent != 0; exponent /= 2, base = Multiply()(base, base)) {
      if (exponent % 2 != 0) power = Multiply()(power, base);
    }
    return power;
  }
  template <class T>
  PLAIT_PORTABLE T operator()(T base, T exponent) const {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
};

}  // namespace plait::detail
