// Vector forms of the functors that the compiler cannot vectorise, for each Highway target.

#if defined(PLAIT_APPROXIMATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_APPROXIMATIONS_INL_H
#undef PLAIT_APPROXIMATIONS_INL_H
#else
#define PLAIT_APPROXIMATIONS_INL_H
#endif

#include <hwy/highway.h>
// After highway.h, which it needs.
#include <hwy/contrib/math/math-inl.h>

#include <limits>

#include "portable/functors.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's approximations hold on part of the line. `covers` marks those lanes, and the others,
// NaN among them, get the plain form.

template <class Functor>
struct Approximation {};

// clang-format off
template <> struct Approximation<Exp> {
  template <class D, class V> static V vector(D d, V x) { return hn::Exp(d, x); }
  template <class D, class V> static auto covers(D d, V x) {
    return hn::Le(x, hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 88 : 706));
  }
};
template <> struct Approximation<Log> {
  template <class D, class V> static V vector(D d, V x) { return hn::Log(d, x); }
  template <class D, class V> static auto covers(D d, V x) {
    using Limits = std::numeric_limits<hn::TFromD<D>>;
    return hn::And(hn::Ge(x, hn::Set(d, Limits::min())), hn::Le(x, hn::Set(d, Limits::max())));
  }
};
template <class D, class V> V within_one(D d, V x) { return hn::Min(hn::Max(x, hn::Set(d, -1)), hn::Set(d, 1)); }
template <> struct Approximation<Sin> {
  template <class D, class V> static V vector(D d, V x) {
    return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, within_one(d, hn::Sin(d, x)));  // It drops the sign of -0.
  }
  template <class D, class V> static auto covers(D d, V x) { return hn::Le(hn::Abs(x), hn::Set(d, 39000)); }
};
template <> struct Approximation<Cos> {
  template <class D, class V> static V vector(D d, V x) {
    const V tiny = hn::Set(d, sizeof(hn::TFromD<D>) == 4 ? 0x1p-12F : 0x1p-27F);  // It misses 1 there.
    return hn::IfThenElse(hn::Lt(hn::Abs(x), tiny), hn::Set(d, 1), within_one(d, hn::Cos(d, x)));
  }
  template <class D, class V> static auto covers(D d, V x) { return Approximation<Sin>::covers(d, x); }
};
template <> struct Approximation<Tanh> {
  template <class D, class V> static V vector(D d, V x) { return hn::Tanh(d, x); }
  template <class D, class V> static auto covers(D /*d*/, V x) { return hn::Not(hn::IsNaN(x)); }
};
template <> struct Approximation<Expm1> {
  template <class D, class V> static V vector(D d, V x) { return hn::CopySign(hn::Expm1(d, x), x); }
  template <class D, class V> static auto covers(D d, V x) { return Approximation<Exp>::covers(d, hn::Abs(x)); }
};
template <> struct Approximation<Log1p> {
  template <class D, class V> static V vector(D d, V x) { return hn::Log1p(d, x); }
  template <class D, class V> static auto covers(D d, V x) { return Approximation<Log>::covers(d, hn::Add(x, hn::Set(d, 1))); }
};
template <> struct Approximation<Atan> {
  template <class D, class V> static V vector(D d, V x) { return hn::Atan(d, x); }
  template <class D, class V> static auto covers(D /*d*/, V x) { return hn::IsFinite(x); }
};
// clang-format on

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
