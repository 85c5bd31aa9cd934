// The GNU C library's vector math, where that is quicker than Highway's: for some functions, with
// AVX-512. The names are those of the x86-64 vector function ABI, and `-lm` links them.

#if defined(PLAIT_LIBMVEC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_LIBMVEC_INL_H
#undef PLAIT_LIBMVEC_INL_H
#else
#define PLAIT_LIBMVEC_INL_H
#endif

#include <hwy/highway.h>

#include "portable/functors.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

/// Where the C library has a vector form of a functor, `of` takes and gives a vector's register.
template <class Functor, class T>
struct Libmvec {
  static constexpr bool exists = false;
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3 && defined(__GLIBC__) && __GLIBC_MINOR__ >= 35
#define PLAIT_LIBMVEC(Functor, T, Register, symbol)      \
  template <>                                            \
  struct Libmvec<Functor, T> {                           \
    static constexpr bool exists = true;                 \
    static Register of(Register x) noexcept asm(symbol); \
  };
#define PLAIT_FLOAT(Functor, name) PLAIT_LIBMVEC(Functor, float, __m512, "_ZGVeN16v_" name "f")
#define PLAIT_BOTH(Functor, name) \
  PLAIT_FLOAT(Functor, name) PLAIT_LIBMVEC(Functor, double, __m512d, "_ZGVeN8v_" name)

// `exp` is not here, since the library takes underflow a lane at a time, and masks cause much.
PLAIT_BOTH(Log2, "log2")
PLAIT_BOTH(Log10, "log10")
PLAIT_BOTH(Sin, "sin")
PLAIT_BOTH(Cos, "cos")
PLAIT_BOTH(Tan, "tan")
PLAIT_FLOAT(Sinh, "sinh")
PLAIT_BOTH(Cosh, "cosh")
PLAIT_FLOAT(Tanh, "tanh")
PLAIT_BOTH(Asinh, "asinh")

#undef PLAIT_BOTH
#undef PLAIT_FLOAT
#undef PLAIT_LIBMVEC
#endif

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
