#include "cpu/elementwise_loops.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "cpu/complex_loops.h"
#include "cpu/math_loops.h"
#include "portable/convert.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/elementwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/constant_divisors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The most elements that a vector loop takes at a time, as its `unit`.
constexpr std::int64_t widest_unit = 64;

// Gives the last few elements to `loop` as a whole unit, so that they meet the same instructions.
[[gnu::noinline]] void finish(Loop loop, std::int64_t unit, std::size_t operands,
                              std::byte* const* data, const std::int64_t* steps,
                              std::int64_t count) {
  const std::int64_t left = count & (unit - 1);
  const std::int64_t first = std::max<std::int64_t>(count - unit, 0);
  std::array<Elements<widest_unit>, 4> padded;
  std::array<std::byte*, 4> at = {padded[0].bytes};
  bool may_repeat = count > unit;  // Whether the unit can simply overlap the one before.
  for (std::size_t k = 1; k < operands; ++k) {
    at[k] = data[k] + first * steps[k];
    may_repeat = may_repeat && data[k] != data[0];
    if (steps[k] == 0 || count > unit) continue;
    at[k] = padded[k].bytes;
    std::fill_n(reinterpret_cast<std::uint64_t*>(at[k]), unit, 0x3f3f3f3f3f3f3f3f);  // Below 1.
    std::memcpy(at[k], data[k], static_cast<std::size_t>(left * steps[k]));
  }
  if (may_repeat) at[0] = data[0] + first * steps[0];
  loop(at.data(), steps, unit);
  if (may_repeat) return;
  std::memcpy(data[0] + (count - left) * steps[0], at[0] + (count - left - first) * steps[0],
              static_cast<std::size_t>(left * steps[0]));
}

// An input, a unit at a time.
template <class T, std::int64_t unit>
struct Units {
  using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
  using Scratch = std::array<Stored, unit>;

  Units(const std::byte* first, std::int64_t step, Scratch& scratch)
      : at(first), stride(step * unit) {
    if (step != 0) return;
    scratch.fill(load<Stored>(first));
    at = reinterpret_cast<const std::byte*>(scratch.data());
  }
  T operator[](std::int64_t i) const { return load<T>(at + i * std::int64_t{sizeof(T)}); }

  const std::byte* at;
  std::int64_t stride;
};

template <class Functor, class... Inputs>
struct Plain {
  using Result = decltype(Functor()(Inputs()...));
  // The compiler uses whole vectors only if a unit of the narrowest operand fills one.
  static constexpr std::int64_t unit =
      HWY_MAX_BYTES >= 64 && (sizeof(Result) == 1 || ((sizeof(Inputs) == 1) || ...)) ? widest_unit
                                                                                     : 32;

  [[gnu::noinline]] static void loop(std::byte* const* data, const std::int64_t* steps,
                                     std::int64_t count) {
    spread(data, steps, count / unit, std::index_sequence_for<Inputs...>());
    if (count % unit != 0) finish(loop, unit, sizeof...(Inputs) + 1, data, steps, count);
  }

  template <std::size_t... k>
  [[gnu::always_inline]] static void spread(std::byte* const* data, const std::int64_t* steps,
                                            std::int64_t units, std::index_sequence<k...> /*k*/) {
    alignas(64) Elements<unit> scratch[sizeof...(k)];
    run(reinterpret_cast<Result*>(data[0]), units,
        Units<Inputs, unit>(
            data[k + 1], steps[k + 1],
            reinterpret_cast<typename Units<Inputs, unit>::Scratch&>(scratch[k]))...);
  }

  [[gnu::always_inline]] static void run(Result* result, std::int64_t units,
                                         Units<Inputs, unit>... inputs) {
    for (; units != 0; --units) {
#ifndef __clang__
#pragma GCC ivdep
#endif
      for (std::int64_t i = 0; i < unit; ++i) result[i] = Functor()(inputs[i]...);
      result += unit;
      ((inputs.at += inputs.stride), ...);
    }
  }
};

// The commonest loops, whose last few elements must be cheap since rows are often short.
template <class Functor, std::floating_point T>
struct Arithmetic {
  static constexpr hn::ScalableTag<T> d = {};
  static constexpr std::int64_t lanes = hn::MaxLanes(d);

  [[gnu::noinline]] static void loop(std::byte* const* data, const std::int64_t* steps,
                                     std::int64_t count) {
    auto* result = reinterpret_cast<T*>(data[0]);
    const auto* a = reinterpret_cast<const T*>(data[1]);
    const auto* b = reinterpret_cast<const T*>(data[2]);
    const std::int64_t a_step = steps[1] == 0 ? 0 : 1;
    const std::int64_t b_step = steps[2] == 0 ? 0 : 1;
    alignas(64) T scratch[2][lanes];
    if (a_step == 0) a = filled(scratch[0], *a);
    if (b_step == 0) b = filled(scratch[1], *b);
    const auto vector_at = [&](std::int64_t i) HWY_ATTR {
      return of(hn::LoadU(d, a + i * a_step), hn::LoadU(d, b + i * b_step));
    };
    // The first and the last vector overlap the aligned ones between, which may overwrite their
    // inputs. So they are computed first.
    auto first = hn::Zero(d);
    auto last = hn::Zero(d);
    std::int64_t i =
        (-std::bit_cast<std::intptr_t>(result) / std::int64_t{sizeof(T)}) & (lanes - 1);
    bool overlaps = count >= lanes && (i != 0 || count % lanes != 0);
    if (overlaps) {
      first = vector_at(0);
      last = vector_at(count - lanes);
      overlaps = hn::AllFalse(d, hn::IsNaN(hn::Add(first, last)));
    }
    if (!overlaps) i = 0;
#pragma GCC unroll 1
    for (const T *x = a + i * a_step, *y = b + i * b_step; i + lanes <= count;
         i += lanes, x += a_step * lanes, y += b_step * lanes) {
      hn::StoreU(of(hn::LoadU(d, x), hn::LoadU(d, y)), d, result + i);
    }
    if (overlaps) {
      hn::StoreU(first, d, result);
      hn::StoreU(last, d, result + count - lanes);
      return;
    }
    for (; i < count; ++i) {
      const T value = Functor()(a[i * a_step], b[i * b_step]);
      result[i] = std::isnan(value) ? as_in_a_vector(a[i * a_step], b[i * b_step]) : value;
    }
  }

  static HWY_INLINE const T* filled(T* scratch, T value) {
    hn::Store(hn::Set(d, value), d, scratch);
    return scratch;
  }

  template <class V>
  static HWY_INLINE V of(V x, V y) {
    if constexpr (std::same_as<Functor, Add>) return hn::Add(x, y);
    if constexpr (std::same_as<Functor, Subtract>) return hn::Sub(x, y);
    return std::same_as<Functor, Multiply> ? hn::Mul(x, y) : hn::Div(x, y);
  }

  // Of two NaNs, a sum or a product passes on the first, and the compiler may swap the operands of
  // each instruction as it likes. So all NaNs must go through one instruction, the vector loop's.
  [[gnu::noinline, gnu::cold]] static T as_in_a_vector(T a, T b) {
    alignas(64) std::array<T, lanes> results;
    const std::array data = {reinterpret_cast<std::byte*>(results.data()),
                             reinterpret_cast<std::byte*>(&a), reinterpret_cast<std::byte*>(&b)};
    const volatile Loop original = loop;  // Volatile, so that the compiler clones no loop.
    original(data.data(), std::array<std::int64_t, 3>{sizeof(T), 0, 0}.data(), lanes);
    return results[0];
  }
};

// For functors that take one element at a time, unless the second input is a constant that has a
// quicker way.
template <class Functor, class T>
void one_by_one(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
  auto* result = reinterpret_cast<T*>(data[0]);
  const auto [a, b] = std::array{data[1], data[2]};
  if constexpr (std::same_as<Functor, Pow>) {
    if (steps[2] == 0 && load<T>(b) == 2) return Plain<Square, T>::loop(data, steps, count);
  }
  if (steps[1] != 0 && steps[2] == 0 &&
      with_constant(Functor(), result, reinterpret_cast<const T*>(a), load<T>(b), count)) {
    return;
  }
  const auto [a_step, b_step] = std::array{steps[1], steps[2]};
  for (std::int64_t i = 0; i < count; ++i)
    result[i] = Functor()(load<T>(a + i * a_step), load<T>(b + i * b_step));
}

// Whether signed and unsigned integers get equal bits from a functor, and so can share its loop.
template <class Functor>
constexpr bool ignores_sign =
    is_among<Functor, Add, Subtract, Multiply, Negative, Equal, NotEqual, And, Or, Xor, Not, Where,
             Floor, Ceil, Round, IsNan, IsFinite, IsInf, Trunc, Identity, Zero, Square>;

template <class Functor, int arity, Rule rule, class T>
constexpr Loop loop_for() {
  if constexpr (is_half<T> || !computes_in(rule, loop_dtype(dtype_of<T>))) {
    return nullptr;
  } else if constexpr (std::signed_integral<T> && ignores_sign<Functor>) {
    return loop_for<Functor, arity, rule, std::make_unsigned_t<T>>();
  } else if constexpr (rule == Rule::number && arity == 2) {
    return one_by_one<Functor, T>;
  } else if constexpr (std::floating_point<T> &&
                       is_among<Functor, Add, Subtract, Multiply, Divide>) {
    return Arithmetic<Functor, T>::loop;
  } else if constexpr (arity == 3) {
    return Plain<Functor, std::conditional_t<rule == Rule::choice, bool, T>, T, T>::loop;
  } else if constexpr (arity == 2) {
    return Plain<Functor, T, T>::loop;
  } else {
    return Plain<Functor, T>::loop;
  }
}

template <class Functor, int arity, Rule rule, class... Types>
constexpr std::array<Loop, sizeof...(Types)> loops_for(std::tuple<Types...>* /*types*/) {
  return {loop_for<Functor, arity, rule, Types>()...};
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From value) const {
    return convert<To>(value);
  }
};

template <class To, class... From>
Loop conversion_to(DType from) {
  Loop loop = nullptr;
  ((loop = from == dtype_of<From> ? Plain<Convert<To>, From>::loop : loop), ...);
  return loop;
}

}  // namespace

Loop find_conversion(DType to, DType from) {
  using std::int32_t, std::int64_t, std::uint8_t;
  if (to == DType::float32) return conversion_to<float, double, int32_t, uint8_t, bool>(from);
  if (to == DType::float64)
    return conversion_to<double, float, int64_t, int32_t, uint8_t, bool>(from);
  if (to == DType::int64) return conversion_to<int64_t, int32_t, uint8_t, bool>(from);
  return to == DType::int32 ? conversion_to<int32_t, float, double>(from) : nullptr;
}

Loop find_loop(Elementwise id, DType dtype) {
  static constexpr std::array loops = {
#define PLAIT_ROW(name, Functor, arity, rule, description) \
  loops_for<Functor, arity, Rule::rule>(static_cast<ElementTypes*>(nullptr)),
      PLAIT_DETAIL_ELEMENTWISE(PLAIT_ROW)
#undef PLAIT_ROW
  };
  return loops[static_cast<std::size_t>(id)][static_cast<std::size_t>(dtype)];
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(find_conversion);
HWY_EXPORT(find_loop);

Loop conversion_loop(DType to, DType from) {
  return HWY_DYNAMIC_DISPATCH(find_conversion)(to, from);
}

Loop elementwise_loop(Elementwise id, DType dtype) {
  if (const Loop loop = math_loop(id, dtype)) return loop;
  if (is_complex(dtype)) return complex_loop(id, dtype);
  return HWY_DYNAMIC_DISPATCH(find_loop)(id, dtype);
}

}  // namespace plait::detail
#endif
