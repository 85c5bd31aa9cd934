#include "cpu/fold_loops.h"

#include <algorithm>
#include <array>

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
      return {line, rows, find};
    }
    return {line, rows, nullptr};
  }

 private:
  static constexpr Functor join = {};
  // Partial results in flight. Their number fixes the order of the additions, so it is the same for
  // every target.
  static constexpr std::int64_t lanes = 256 / sizeof(T);
  // As in NumPy, a partial sum takes at most 16 terms before it is paired off.
  static constexpr std::int64_t leaf = 16 * 2 * lanes;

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

  template <std::int64_t count>
  [[gnu::always_inline]] static T halve(const std::array<T, count>& partial) {
    if constexpr (count == 1) {
      return partial[0];
    } else {
      std::array<T, count / 2> half;
#pragma GCC unroll 1
      for (std::int64_t i = 0; i < count / 2; ++i)
        half[i] = join(partial[i], partial[i + count / 2]);
      return halve<count / 2>(half);
    }
  }

  [[gnu::noinline]] static T fold(const T* x, std::int64_t count) {
    if (count > leaf) {
      const std::int64_t half = (count / leaf + 1) / 2 * leaf;
      const T front = fold(x, half);  // Before the back, so that memory is read forwards.
      return join(front, fold(x + half, count - half));
    }
    if (count <= 16) {
      T result = identity();
      for (std::int64_t i = 0; i < count; ++i) result = join(result, x[i]);
      return result;
    }
    std::array<T, lanes> partial;
    partial.fill(identity());
    for (; count >= 2 * lanes; count -= 2 * lanes, x += 2 * lanes) {
      for (std::int64_t i = 0; i < lanes; ++i)
        partial[i] = join(partial[i], join(x[i], x[i + lanes]));
    }
    for (std::int64_t done = 0; done < count; done += lanes) {
      const std::int64_t end = std::min(count - done, lanes);
      for (std::int64_t i = 0; i < end; ++i) partial[i] = join(partial[i], x[done + i]);
    }
    return halve<lanes>(partial);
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
