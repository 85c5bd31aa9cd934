// Quicker ways for quotients and remainders by one constant, for each Highway
// target. Each `with_constant` returns false, having done nothing, if it has none for that value.

#if defined(PLAIT_CONSTANT_DIVISORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CONSTANT_DIVISORS_INL_H
#undef PLAIT_CONSTANT_DIVISORS_INL_H
#else
#define PLAIT_CONSTANT_DIVISORS_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <utility>

#include "portable/functors.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

template <class Functor, class T>
bool with_constant(Functor /*functor*/, T* /*result*/, const T* /*x*/, T /*constant*/,
                   std::int64_t /*count*/) {
  return false;
}

/// Divides by a number above 1 with a multiplication, after Granlund and Montgomery.
template <std::integral T>
class Divisor {
  __extension__ using Wide = std::conditional_t < sizeof(T) == 8, unsigned __int128,
                      std::uint64_t > ;
  using Word = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  static constexpr int bits = 8 * sizeof(Word);

 public:
  explicit Divisor(T value)
      : shift_(static_cast<int>(std::bit_width(Word(value) - 1)) - 1),
        factor_(Word((((Wide{2} << shift_) - Word(value)) << bits) / Word(value) + 1)) {}

  /// Rounds down. The quotient of a negative `x` is the complement of its complement's.
  [[gnu::always_inline]] T divide(T x) const {
    const Word flip = std::cmp_less(+x, 0) ? ~Word{0} : 0;
    const Word size = Word(x) ^ flip;
    const Word high = high_product(size, factor_);
    return T((((size - high) >> 1) + high) >> shift_ ^ flip);
  }

 private:
  [[gnu::always_inline]] static Word high_product(Word a, Word b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // Eight lanes repay the four products of halves.
    if constexpr (bits == 64) {
      const auto low = [](Word x) { return x & UINT32_MAX; };
      const Word middle = (a >> 32) * low(b) + (low(a) * low(b) >> 32);
      return (a >> 32) * (b >> 32) + (middle >> 32) + ((low(a) * (b >> 32) + low(middle)) >> 32);
    }
#endif
    return Word(Wide{a} * b >> bits);
  }

  int shift_;
  Word factor_;
};

template <class Functor, std::integral T>
  requires std::same_as<Functor, FloorDivide> || std::same_as<Functor, Remainder>
bool with_constant(Functor /*functor*/, T* result, const T* x, T value, std::int64_t count) {
  if (value < 2) return false;
  const Divisor<T> divisor(value);
  for (std::int64_t i = 0; i < count; ++i) {
    const T quotient = divisor.divide(x[i]);
    result[i] = std::same_as<Functor, FloorDivide> ? quotient
                                                   : Subtract()(x[i], Multiply()(quotient, value));
  }
  return true;
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
