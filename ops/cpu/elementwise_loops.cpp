#include "cpu/elementwise_loops.h"

#include <algorithm>
#include <array>
#include <utility>

#include "portable/convert.h"
#include "portable/dtypes.h"

// Highway compiles the rest of this file once for each target.
#define HWY_TARGET_INCLUDE "cpu/elementwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/approximations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::detail::HWY_NAMESPACE {
namespace {

template <class Functor, class... Inputs>
struct Plain {
  using Result = decltype(Functor()(Inputs()...));

  static void loop(std::byte* const* data, std::int64_t count) {
    spread(data, count, std::index_sequence_for<Inputs...>());
  }

  template <std::size_t... k>
  static void spread(std::byte* const* data, std::int64_t count, std::index_sequence<k...> /*k*/) {
    auto* result = reinterpret_cast<Result*>(data[0]);
    const std::byte* const inputs[] = {data[k + 1]...};
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (std::int64_t i = 0; i < count; ++i) {
      result[i] = Functor()(load<Inputs>(inputs[k] + i * sizeof(Inputs))...);
    }
  }
};

template <class Functor, class T>
struct Approximated {
  static constexpr hn::ScalableTag<T> d = {};
  static constexpr std::int64_t lanes = hn::MaxLanes(d);

  static void loop(std::byte* const* data, std::int64_t count) {
    auto* result = reinterpret_cast<T*>(data[0]);
    const auto* x = reinterpret_cast<const T*>(data[1]);
    const std::int64_t whole = count / lanes * lanes;
    vectors(result, x, whole);
    if (whole == count) return;
    // The last few take the same path, so that a value's result does not depend on its place.
    std::array<T, lanes> last;
    last.fill(1);
    std::copy(x + whole, x + count, last.begin());
    vectors(last.data(), last.data(), lanes);
    std::copy_n(last.begin(), count - whole, result + whole);
  }

  [[gnu::noinline]] static void vectors(T* result, const T* x, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += lanes) {
      const auto values = hn::LoadU(d, x + i);
      const auto covered = Approximation<Functor>::covers(d, values);
      hn::StoreU(hn::IfThenElse(covered, Approximation<Functor>::vector(d, values), values), d,
                 result + i);
      if (hn::AllTrue(d, covered)) [[likely]]
        continue;
      std::array<T, lanes> pending;
      hn::StoreU(hn::IfThenZeroElse(covered, hn::Set(d, 1)), d, pending.data());
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        if (pending[lane] != 0) result[i + lane] = Functor()(result[i + lane]);
      }
    }
  }
};

template <class Functor, class T>
concept HasVectorForm =
    HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 &&
    requires(hn::ScalableTag<T> d) { Approximation<Functor>::vector(d, hn::Zero(d)); };

template <class Functor, int arity, Rule rule, class T>
constexpr PackedLoop loop_for() {
  if constexpr (!computes_in(rule, dtype_of<T>)) {
    return nullptr;
  } else if constexpr (arity == 3) {
    return Plain<Functor, std::conditional_t<rule == Rule::choice, bool, T>, T, T>::loop;
  } else if constexpr (arity == 2) {
    return Plain<Functor, T, T>::loop;
  } else if constexpr (HasVectorForm<Functor, T>) {
    return Approximated<Functor, T>::loop;
  } else {
    return Plain<Functor, T>::loop;
  }
}

template <class Functor, int arity, Rule rule, class... Types>
constexpr std::array<PackedLoop, sizeof...(Types)> loops_for(std::tuple<Types...>* /*types*/) {
  return {loop_for<Functor, arity, rule, Types>()...};
}

}  // namespace

PackedLoop find_loop(Elementwise id, DType dtype) {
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

HWY_EXPORT(find_loop);

PackedLoop elementwise_loop(Elementwise id, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(id, dtype);
}

}  // namespace plait::detail
#endif
