#pragma once

// Few cores rarely stop a thread between two particular instructions. So a test build can stop it
// at random before and after each atomic step. In any other build, `Atomic` is `std::atomic`.

#include <atomic>

namespace plait::detail {

#ifndef PLAIT_YIELDS

template <class T>
using Atomic = std::atomic<T>;

#else

/// Does nothing unless `set_yields` or `PLAIT_YIELDS` has given a seed.
void maybe_yield() noexcept;

// All of it is inlined, since `maybe_yield` tells steps apart by where it is called from.
template <class T>
class Atomic : public std::atomic<T> {
  using Plain = std::atomic<T>;
  struct Step {
    [[gnu::always_inline]] Step() noexcept { maybe_yield(); }
    [[gnu::always_inline]] ~Step() { maybe_yield(); }
  };

 public:
  using Plain::Plain;

#define PLAIT_STEP(name)                                              \
  [[gnu::always_inline]] auto name(T value, auto... order) noexcept { \
    const Step step;                                                  \
    return Plain::name(value, order...);                              \
  }
  PLAIT_STEP(store)
  PLAIT_STEP(exchange)
  PLAIT_STEP(fetch_add)
  PLAIT_STEP(fetch_sub)
  PLAIT_STEP(fetch_and)
  PLAIT_STEP(fetch_or)
#undef PLAIT_STEP

  [[gnu::always_inline]] T load(
      std::memory_order order = std::memory_order_seq_cst) const noexcept {
    const Step step;
    return Plain::load(order);
  }
  [[gnu::always_inline]] bool compare_exchange_strong(T& expected, T value,
                                                      auto... orders) noexcept {
    const Step step;
    return Plain::compare_exchange_strong(expected, value, orders...);
  }
  [[gnu::always_inline]] bool compare_exchange_weak(T& expected, T value, auto... orders) noexcept {
    return compare_exchange_strong(expected, value, orders...);
  }
  [[gnu::always_inline]] operator T() const noexcept { return load(); }
  [[gnu::always_inline]] T operator=(T value) noexcept { return store(value), value; }
};

#endif

}  // namespace plait::detail
