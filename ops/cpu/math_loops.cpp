// A loop takes several vectors at a time, so that one's long chain of instructions can run between
// another's. On x86, GCC interleaves them only if asked.
#if defined(__x86_64__) && !defined(__clang__) && !defined(PLAIT_SANITIZED)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "cpu/math_loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <utility>

#include "portable/convert.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/math_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {

// The forms need vectors and fused multiplications.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128)
namespace {

template <class T>
class MathLoops {
 public:
  static Loop of_reals(Elementwise id) {
    using enum Elementwise;
    // clang-format off
    switch (id) {
      case exp:       return loop<Exp, T>;
      case expm1:     return loop<Expm1, T>;
      case log:       return loop<Log, T>;
      case log1p:     return loop<Log1p, T>;
      case log2:      return loop<Log2, T>;
      case log10:     return loop<Log10, T>;
      case sin:       return loop<Sin, T>;
      case cos:       return loop<Cos, T>;
      case tan:       return loop<Tan, T>;
      case asin:      return loop<Asin, T>;
      case acos:      return loop<Acos, T>;
      case atan:      return loop<Atan, T>;
      case sinh:      return loop<Sinh, T>;
      case cosh:      return loop<Cosh, T>;
      case tanh:      return loop<Tanh, T>;
      case asinh:     return loop<Asinh, T>;
      case acosh:     return loop<Acosh, T>;
      case atanh:     return loop<Atanh, T>;
      case atan2:     return loop<Atan2, T, T>;
      case hypot:     return loop<Hypot, T, T>;
      case logaddexp: return loop<LogAddExp, T, T>;
      case pow:       return real_power;
      default:        return nullptr;
    }
    // clang-format on
  }

  static Loop of_complex(Elementwise id) {
    using enum Elementwise;
    // clang-format off
    switch (id) {
      case add:      return loop<Add, C, C>;
      case subtract: return loop<Subtract, C, C>;
      case multiply: return loop<ComplexMultiply, C, C>;
      case divide:   return loop<ComplexDivide, C, C>;
      case square:   return loop<ComplexSquare, C>;
      case abs:      return loop<ComplexAbs, C>;
      case exp:      return loop<Exp, C>;
      case pow:      return complex_power;
      default:       return nullptr;
    }
    // clang-format on
  }

 private:
  using C = std::complex<T>;
  using Math = VectorMath<T>;
  using V = typename Math::V;
  using Parts = typename Math::Complex;
  static constexpr std::int64_t lanes = hn::MaxLanes(hn::ScalableTag<T>());

  static void real_power(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
    const T halves = steps[2] == 0 ? 2 * load<T>(data[2]) : 0;
    if (halves == 4) return loop<SquarePow, T, T>(data, steps, count);
    if (halves == 6) return loop<CubePow, T, T>(data, steps, count);
    if (halves == -2) return loop<ReciprocalPow, T, T>(data, steps, count);
    if (halves == 1) return loop<RootPow, T, T>(data, steps, count);
    if (halves == 0 || halves != std::trunc(halves) || std::abs(halves) > 2 * Math::most_factors)
      return loop<Pow, T, T>(data, steps, count);
    run<T, T>(PowByHalves{{}, static_cast<int>(halves)}, data, steps, count,
              std::make_index_sequence<2>());
  }

  static void complex_power(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
    const C exponent = steps[2] == 0 ? load<C>(data[2]) : C();
    if (exponent == C(2)) return loop<ComplexSquare, C>(data, steps, count);
    if (exponent == C(3)) return loop<ComplexCube, C>(data, steps, count);
    complex_loop(Elementwise::pow, dtype_of<C>)(data, steps, count);
  }

  template <class Functor, class... Inputs>
  static void loop(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
    run<Inputs...>(Functor(), data, steps, count, std::index_sequence_for<Inputs...>());
  }

  // The vectors that a loop takes at a time. Only the commonest repay the longer build.
  template <class Functor, class First, class...>
  static constexpr int at_once =
      HWY_MAX_BYTES >= 64 && std::same_as<First, T> && !Libmvec<Functor, T>::exists &&
              is_among<Functor, Exp, Log, Tanh, Pow, SquarePow, CubePow>
          ? 4
          : 1;

  template <class Element>
  using Scratch = std::array<Element, lanes>;

  // An input, a vector at a time.
  template <class Element>
  struct Source {
    const Element* at;
    std::int64_t stride;
  };

  // A repeated input, or the last few elements of another, fill `scratch`.
  template <class Element>
  static HWY_INLINE Source<Element> source(const std::byte* first, std::int64_t step,
                                           std::int64_t count, Element* scratch) {
    if (step != 0 && count >= lanes) return {reinterpret_cast<const Element*>(first), lanes};
    for (std::int64_t i = 0; i < lanes; ++i)
      scratch[i] = load<Element>(first + std::min(i, count - 1) * step);
    return {scratch, 0};
  }

  template <class... Inputs, class Functor, std::size_t... k>
  [[gnu::noinline]] static void run(Functor functor, std::byte* const* data,
                                    const std::int64_t* steps, std::int64_t count,
                                    std::index_sequence<k...> inputs) {
    using Result = decltype(functor(Inputs()...));
    if (count == 0) return;
    alignas(64) T scratch[sizeof...(k) + 1][2 * lanes];
    auto* const result =
        reinterpret_cast<Result*>(count < lanes ? static_cast<void*>(scratch[0]) : data[0]);
    each_vector(
        std::make_integer_sequence<int, at_once<Functor, Inputs...>>(), functor, result,
        std::max<std::int64_t>(count / lanes, 1),
        source(data[k + 1], steps[k + 1], count, reinterpret_cast<Inputs*>(scratch[k + 1]))...);
    if (count < lanes) {
      std::copy_n(result, count, reinterpret_cast<Result*>(data[0]));
    } else if (const std::int64_t left = count % lanes; left != 0) {
      const std::array rest = {data[0] + (count - left) * steps[0],
                               data[k + 1] + (count - left) * steps[k + 1]...};
      run<Inputs...>(functor, rest.data(), steps, left, inputs);
    }
  }

  template <class Result, class Functor, class... Inputs>
  static HWY_INLINE auto compute(Functor functor, int vector, Source<Inputs>... inputs) {
    return Math::best(functor, read<Result>(inputs.at + vector * inputs.stride)...);
  }

  template <int... k, class Functor, class Result, class... Inputs>
  static HWY_INLINE void each_vector(std::integer_sequence<int, k...> /*k*/, Functor functor,
                                     Result* result, std::int64_t vectors,
                                     Source<Inputs>... inputs) {
    constexpr int group = sizeof...(k);
    for (; vectors >= group; vectors -= group) {
      const decltype(compute<Result>(functor, 0, inputs...)) values[] = {
          compute<Result>(functor, k, inputs...)...};
      if (hn::AllFalse(Math::d, hn::IsNaN((... + sum_of_parts(values[k]))))) [[likely]] {
#pragma GCC unroll 4
        for (int i = 0; i < group; ++i) write(values[i], result + i * lanes);
      } else {
        Scratch<Result> pending[group];  // Not in the result, which may be an input.
#pragma GCC unroll 4
        for (int i = 0; i < group; ++i) write(values[i], pending[i].data());
        for (int i = 0; i < group; ++i)
          complete(functor, result + i * lanes, pending[i].data(),
                   inputs.at + i * inputs.stride...);
      }
      result += group * lanes;
      ((inputs.at += group * inputs.stride), ...);
    }
    if constexpr (group > 1)
      each_vector(std::integer_sequence<int, 0>(), functor, result, vectors, inputs...);
  }

  // Asks the scalar functor for the lanes where the vector form has given NaN.
  template <class Functor, class Result, class... Inputs>
  [[gnu::noinline]] static void complete(Functor functor, Result* result, const Result* pending,
                                         const Inputs*... inputs) {
    for (std::int64_t i = 0; i < lanes; ++i) {
      const bool covered = !std::isnan(std::real(pending[i])) && !std::isnan(std::imag(pending[i]));
      result[i] = covered ? pending[i] : functor(inputs[i]...);
    }
  }

  template <class Result>
  static HWY_INLINE V read(const T* at) {
    return hn::LoadU(Math::d, at);
  }
  // For a complex result the lanes need only be in the order that `write` undoes. That spares the
  // slow shuffles across a vector's blocks.
  template <class Result>
  static HWY_INLINE Parts read(const C* at) {
    const V a = hn::LoadU(Math::d, reinterpret_cast<const T*>(at));
    const V b = hn::LoadU(Math::d, reinterpret_cast<const T*>(at) + lanes);
    if constexpr (std::same_as<Result, T>) {
      return {hn::ConcatEven(Math::d, b, a), hn::ConcatOdd(Math::d, b, a)};
    } else if constexpr (sizeof(T) == 4) {
      return interleaved(interleaved({a, b}));
    } else {
      return interleaved({a, b});
    }
  }
  static HWY_INLINE Parts interleaved(Parts z) {
    return {hn::InterleaveLower(Math::d, z.real, z.imag),
            hn::InterleaveUpper(Math::d, z.real, z.imag)};
  }
  static HWY_INLINE void write(V x, T* at) { hn::StoreU(x, Math::d, at); }
  static HWY_INLINE void write(Parts z, C* at) {
    const auto [front, back] = interleaved(z);
    write(front, reinterpret_cast<T*>(at));
    write(back, reinterpret_cast<T*>(at) + lanes);
  }
  // A sum shows any NaN among its terms. If it makes one of infinities, that only costs time.
  static HWY_INLINE V sum_of_parts(V x) { return x; }
  static HWY_INLINE V sum_of_parts(Parts z) { return z.real + z.imag; }
};

}  // namespace

Loop find_math_loop(Elementwise id, DType dtype) {
  if (dtype == DType::float32) return MathLoops<float>::of_reals(id);
  if (dtype == DType::float64) return MathLoops<double>::of_reals(id);
  if (dtype == DType::complex64) return MathLoops<float>::of_complex(id);
  return dtype == DType::complex128 ? MathLoops<double>::of_complex(id) : nullptr;
}
#else
Loop find_math_loop(Elementwise /*id*/, DType /*dtype*/) { return nullptr; }
#endif

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(find_math_loop);

Loop math_loop(Elementwise id, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_math_loop)(id, dtype);
}

}  // namespace plait::detail
#endif
