#include "cpu/fold_loops.h"

#include <algorithm>
#include <cstring>
#include <limits>

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/fold_loops.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, which it needs.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Functor, class T>
class Folder {
 public:
  static constexpr FoldLoops loops() {
    if constexpr (chooses) return {line, lines, rows, leaf, find, improve};
    return {line, lines, rows, leaf};
  }

 private:
  static constexpr Functor join = {};
  static constexpr bool chooses = std::same_as<Functor, Minimum> || std::same_as<Functor, Maximum>;
  // Partial results in flight. Their number fixes the order of the additions, so it is the same for
  // every target.
  static constexpr std::int64_t accumulators = 256 / sizeof(T);
  // The elements in the widest vector of any target.
  static constexpr std::int64_t group = 64 / sizeof(T);
  // As in NumPy, a partial sum takes at most 16 terms before it is paired off.
  static constexpr std::int64_t leaf = 16 * 2 * accumulators;

  static constexpr T identity() {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::same_as<Functor, Minimum>) {
      return Limits::has_infinity ? Limits::infinity() : Limits::max();
    } else if constexpr (std::same_as<Functor, Maximum>) {
      return Limits::has_infinity ? T(-Limits::infinity()) : Limits::min();
    } else {
      return std::same_as<Functor, Multiply> ? 1 : 0;
    }
  }

  // The partial results stay in registers only if they are spelled as vectors.
  static constexpr std::int64_t per_vector =
      std::max<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>()), 16 / sizeof(T));
  static constexpr std::int64_t vectors = accumulators / per_vector;
  template <std::int64_t count>
  struct VectorOf {
    using Vector [[gnu::vector_size(count * sizeof(T))]] = T;
  };
  using Vector = typename VectorOf<per_vector>::Vector;

  [[gnu::always_inline]] static Vector load(const T* x) {
    Vector values;
    std::memcpy(&values, x, sizeof values);
    return values;
  }

  // The elements at `x`, but for the first `skipped`, which become the identity.
  [[gnu::always_inline]] static Vector load_from(const T* x, std::int64_t skipped) {
    Vector index;
    for (int i = 0; i < per_vector; ++i) index[i] = static_cast<T>(i);
    const Vector first = Vector{} + static_cast<T>(std::max<std::int64_t>(skipped, 0));
    return index < first ? Vector{} + identity() : load(x);
  }

  // It may drop a NaN when it chooses.
  template <class Join, class Values>
  [[gnu::always_inline]] static Values join_each(Values a, Values b) {
    if constexpr (std::same_as<Join, Add>) {
      return a + b;
    } else if constexpr (std::same_as<Join, Multiply>) {
      return a * b;
    } else {
      return (std::same_as<Join, Minimum> ? a < b : a > b) ? a : b;
    }
  }

  template <class Join, std::int64_t count>
  [[gnu::always_inline]] static T halve(typename VectorOf<count>::Vector values) {
    if constexpr (count == 2) {
      return join_each<Join, T>(values[0], values[1]);
    } else {
      typename VectorOf<count / 2>::Vector halves[2];
      std::memcpy(halves, &values, sizeof values);
      return halve<Join, count / 2>(join_each<Join>(halves[0], halves[1]));
    }
  }

  template <class Join>
  [[gnu::always_inline]] static T join_all(Vector (&partial)[vectors]) {
#pragma GCC unroll 4
    for (std::int64_t half = vectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < half; ++i)
        partial[i] = join_each<Join>(partial[i], partial[i + half]);
    }
    return halve<Join, per_vector>(partial[0]);
  }

  [[gnu::always_inline]] static T fold_in_turn(const T* x, std::int64_t count) {
    T result = identity();
    for (std::int64_t i = 0; i < count; ++i) result = join(result, x[i]);
    return result;
  }

  // For at least a `group` of elements.
  [[gnu::always_inline]] static T fold_leaf(const T* const x, const std::int64_t count) {
    // An instruction that chooses may drop a NaN. To add the elements up as well is the cheapest
    // way to notice one.
    constexpr bool checks = chooses && std::floating_point<T>;
    Vector partial[vectors];
    Vector sums[vectors] = {};
    for (Vector& each : partial) each = Vector{} + identity();
    std::int64_t done = 0;
    for (; done + 2 * accumulators <= count; done += 2 * accumulators) {
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < vectors; ++i) {
        const Vector a = load(x + done + i * per_vector);
        const Vector b = load(x + done + accumulators + i * per_vector);
        partial[i] = join_each<Functor>(partial[i], join_each<Functor>(a, b));
        if constexpr (checks) sums[i] += a + b;
      }
    }
    for (const std::int64_t whole = count & -group; done < whole; done += accumulators) {
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < vectors; ++i) {
        if (done + i * per_vector >= whole) break;
        const Vector a = load(x + done + i * per_vector);
        partial[i] = join_each<Functor>(partial[i], a);
        if constexpr (checks) sums[i] += a;
      }
    }
    if (const std::int64_t repeated = -count & (group - 1); repeated != 0) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < group / per_vector; ++i) {
        const Vector a = load_from(x + count - group + i * per_vector, repeated - i * per_vector);
        partial[i] = join_each<Functor>(partial[i], a);
        if constexpr (checks) sums[i] += a;
      }
    }
    if constexpr (checks) {
      if (std::isnan(join_all<Add>(sums)) && has_nan(x, count)) [[unlikely]]
        return std::numeric_limits<T>::quiet_NaN();
    }
    return join_all<Functor>(partial);
  }

  [[gnu::noinline]] static bool has_nan(const T* x, std::int64_t count) {
    int found = 0;
    for (std::int64_t i = 0; i < count; ++i) found |= std::isnan(x[i]) ? 1 : 0;
    return found != 0;
  }

  [[gnu::noinline]] static void lines(std::byte* results, const std::byte* x, std::int64_t length,
                                      std::int64_t count, std::int64_t step) {
    T* const into = reinterpret_cast<T*>(results);
    if (length < std::max<std::int64_t>(group, 17)) {
      for (std::int64_t i = 0; i < count; ++i)
        into[i] = fold_in_turn(reinterpret_cast<const T*>(x + i * step), length);
      return;
    }
    for (std::int64_t i = 0; i < count; ++i)
      into[i] = fold_leaf(reinterpret_cast<const T*>(x + i * step), length);
  }

  static T fold(const T* x, std::int64_t count) {
    if (count <= leaf) {
      T result;
      lines(reinterpret_cast<std::byte*>(&result), reinterpret_cast<const std::byte*>(x), count, 1,
            0);
      return result;
    }
    const std::int64_t half = (count / leaf + 1) / 2 * leaf;
    const T front = fold(x, half);  // So that memory is read forwards.
    return join(front, fold(x + half, count - half));
  }

  static void line(std::byte* result, const std::byte* x, std::int64_t count) {
    *reinterpret_cast<T*>(result) = fold(reinterpret_cast<const T*>(x), count);
  }

  static void rows(std::byte* results, const std::byte* x, std::int64_t width, std::int64_t count,
                   std::int64_t step, bool first) {
    T* __restrict into = reinterpret_cast<T*>(results);
    if (first) std::fill_n(into, width, identity());
    std::int64_t row = 0;
    constexpr bool in_turn = std::same_as<Functor, Multiply> && std::floating_point<T>;
    for (; !in_turn && row + 4 <= count; row += 4) {
      const auto* a = reinterpret_cast<const T*>(x + row * step);
      const auto* b = reinterpret_cast<const T*>(x + (row + 1) * step);
      const auto* c = reinterpret_cast<const T*>(x + (row + 2) * step);
      const auto* d = reinterpret_cast<const T*>(x + (row + 3) * step);
      for (std::int64_t i = 0; i < width; ++i) {
        into[i] = join(into[i], join(join(a[i], b[i]), join(c[i], d[i])));
      }
    }
    for (; row < count; ++row) {
      const auto* a = reinterpret_cast<const T*>(x + row * step);
      for (std::int64_t i = 0; i < width; ++i) into[i] = join(into[i], a[i]);
    }
  }

  static HWY_INLINE auto equals(const T* x, T value) {
    constexpr hn::ScalableTag<T> d;
    return hn::Eq(hn::LoadU(d, x), hn::Set(d, value));
  }

  static std::int64_t find(const std::byte* bytes, std::int64_t count) {
    const auto* x = reinterpret_cast<const T*>(bytes);
    const T best = fold(x, count);
    std::int64_t i = 0;
    if (!std::isnan(best)) {
      constexpr hn::ScalableTag<T> d;
      constexpr std::int64_t width = hn::MaxLanes(d);
      for (; i + 4 * width <= count; i += 4 * width) {
        const auto front = hn::Or(equals(x + i, best), equals(x + i + width, best));
        const auto back = hn::Or(equals(x + i + 2 * width, best), equals(x + i + 3 * width, best));
        if (!hn::AllFalse(d, hn::Or(front, back))) break;
      }
      for (; i + width <= count; i += width) {
        if (const auto found = hn::FindFirstTrue(d, equals(x + i, best)); found >= 0)
          return i + found;
      }
      i = std::min(i, count - 1);
    }
    while (i + 1 < count && x[i] != best && !std::isnan(x[i])) ++i;
    return i;
  }

  static void improve(std::byte* bytes, std::int64_t* __restrict indices, const std::byte* row,
                      std::int64_t width, std::int64_t index) {
    T* __restrict best = reinterpret_cast<T*>(bytes);
    const auto* x = reinterpret_cast<const T*>(row);
    for (std::int64_t i = 0; i < width; ++i) {
      const bool no_better = std::same_as<Functor, Minimum> ? x[i] >= best[i] : x[i] <= best[i];
      const bool stays = no_better | std::isnan(best[i]);
      indices[i] = stays ? indices[i] : index;
      best[i] = stays ? best[i] : x[i];
    }
  }
};

template <class Functor>
FoldLoops arithmetic_loops(DType dtype) {
  if (dtype == DType::float32) return Folder<Functor, float>::loops();
  if (dtype == DType::float64) return Folder<Functor, double>::loops();
  return Folder<Functor, std::uint64_t>::loops();  // int64 wraps to the same bits.
}

template <class Functor>
FoldLoops ordering_loops(DType dtype) {
  if (item_size(dtype) == 1) return Folder<Functor, std::uint8_t>::loops();
  if (dtype == DType::int32) return Folder<Functor, std::int32_t>::loops();
  if (dtype == DType::int64) return Folder<Functor, std::int64_t>::loops();
  return arithmetic_loops<Functor>(dtype);
}

}  // namespace

FoldLoops find_fold_loops(Fold fold, DType dtype) {
  if (fold == Fold::sum) return arithmetic_loops<Add>(dtype);
  if (fold == Fold::prod) return arithmetic_loops<Multiply>(dtype);
  return fold == Fold::min ? ordering_loops<Minimum>(dtype) : ordering_loops<Maximum>(dtype);
}

}  // namespace plait::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::detail {

HWY_EXPORT(find_fold_loops);

FoldLoops fold_loops(Fold fold, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_fold_loops)(fold, dtype);
}

}  // namespace plait::detail
#endif
