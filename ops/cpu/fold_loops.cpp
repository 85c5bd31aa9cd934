#include "cpu/fold_loops.h"

#include <algorithm>
#include <cstring>
#include <utility>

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
    if constexpr (std::same_as<Functor, Minimum> || std::same_as<Functor, Maximum>) {
      return {line, lines, rows, join_leaves, leaf, find, improve};
    }
    return {line, lines, rows, join_leaves, leaf};
  }

 private:
  static constexpr Functor join = {};
  // Partial results in flight. Their number fixes the order of the additions, so it is the same for
  // every target.
  static constexpr std::int64_t accumulators = 256 / sizeof(T);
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

  // The last `count` of the elements before `end`, and then the identity, which changes no bit.
  [[gnu::always_inline]] static Vector load_last(const T* end, std::int64_t count) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) HWY_ATTR {
      return Vector{(std::int64_t{i} < count ? end[std::int64_t{i} - count] : identity())...};
    }(std::make_index_sequence<per_vector>());
  }

  template <class Values>
  [[gnu::always_inline]] static Values join_each(Values a, Values b) {
    if constexpr (std::same_as<Functor, Add>) {
      return a + b;
    } else if constexpr (std::same_as<Functor, Multiply>) {
      return a * b;
    } else {
      const Values best = (std::same_as<Functor, Minimum> ? a < b : a > b) ? a : b;
      return a == a ? best : a;  // NOLINT(misc-redundant-expression): a NaN stays.
    }
  }

  template <std::int64_t count>
  [[gnu::always_inline]] static T halve(typename VectorOf<count>::Vector values) {
    if constexpr (count == 2) {
      return join(values[0], values[1]);
    } else {
      typename VectorOf<count / 2>::Vector halves[2];
      std::memcpy(halves, &values, sizeof values);
      return halve<count / 2>(join_each(halves[0], halves[1]));
    }
  }

  static T tree(std::int64_t first, std::int64_t count, const auto& value_of_leaf) {
    if (count <= leaf) return value_of_leaf(first, count);
    const std::int64_t half = (count / leaf + 1) / 2 * leaf;
    const T front = tree(first, half, value_of_leaf);  // So that memory is read forwards.
    return join(front, tree(first + half, count - half, value_of_leaf));
  }

  static T fold(const T* x, std::int64_t count) {
    return tree(0, count,
                [x](std::int64_t first, std::int64_t n) { return fold_leaf(x + first, n); });
  }

  static void join_leaves(std::byte* result, const std::byte* bytes, std::int64_t count) {
    const auto* leaves = reinterpret_cast<const T*>(bytes);
    *reinterpret_cast<T*>(result) =
        tree(0, count, [leaves](std::int64_t first, std::int64_t) { return leaves[first / leaf]; });
  }

  [[gnu::noinline]] static T fold_leaf(const T* x, std::int64_t count) {
    if (count <= 16) {
      T result = identity();
      for (std::int64_t i = 0; i < count; ++i) result = join(result, x[i]);
      return result;
    }
    Vector partial[vectors];
    for (Vector& each : partial) each = Vector{} + identity();
    for (; count >= 2 * accumulators; count -= 2 * accumulators, x += 2 * accumulators) {
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < vectors; ++i)
        partial[i] = join_each(partial[i], join_each(load(x + i * per_vector),
                                                     load(x + accumulators + i * per_vector)));
    }
    const Vector last =
        count % per_vector == 0 ? Vector{} : load_last(x + count, count % per_vector);
    for (std::int64_t done = 0; done < count; done += accumulators) {
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < vectors; ++i) {
        const std::int64_t first = done + i * per_vector;
        if (first >= count) break;
        partial[i] = join_each(partial[i], first + per_vector <= count ? load(x + first) : last);
      }
    }
#pragma GCC unroll 4
    for (std::int64_t half = vectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < half; ++i) partial[i] = join_each(partial[i], partial[i + half]);
    }
    return halve<per_vector>(partial[0]);
  }

  static void line(std::byte* result, const std::byte* x, std::int64_t count) {
    *reinterpret_cast<T*>(result) = fold(reinterpret_cast<const T*>(x), count);
  }

  static void lines(std::byte* results, const std::byte* x, std::int64_t length, std::int64_t count,
                    std::int64_t step) {
    for (std::int64_t i = 0; i < count; ++i)
      reinterpret_cast<T*>(results)[i] =
          fold_leaf(reinterpret_cast<const T*>(x + i * step), length);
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

  static std::int64_t find(const std::byte* bytes, std::int64_t count) {
    const auto* x = reinterpret_cast<const T*>(bytes);
    const T best = fold(x, count);
    std::int64_t i = 0;
    if (!std::isnan(best)) {
      constexpr hn::ScalableTag<T> d;
      constexpr std::int64_t width = hn::MaxLanes(d);
      for (; i + width < count; i += width) {
        const auto found = hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, x + i), hn::Set(d, best)));
        if (found >= 0) return i + found;
      }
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
