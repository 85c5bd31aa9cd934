#pragma once

// Few cores rarely stop a thread between two particular instructions. So a test build can stop it
// at random before and after each atomic step. In any other build, `Atomic` is `std::atomic`.

#include <atomic>
#include <memory>
#include <type_traits>

namespace plait::detail {

#ifndef PLAIT_YIELDS

template <class T>
using Atomic = std::atomic<T>;

#else

/// Does nothing unless `set_perturbation` or `PLAIT_YIELDS` has given a seed.
void perturb(const char* place) noexcept;

// No step is inlined, so that its return address identifies it. That also compiles much sooner.
template <class T>
class Atomic : public std::atomic<T> {
  using Plain = std::atomic<T>;
  struct Step {
    explicit Step(void* caller) noexcept : place(static_cast<char*>(caller)) { perturb(place); }
    ~Step() { perturb(place + 1); }
    const char* place;
  };

 public:
  using Plain::Plain;

#define PLAIT_STEP(name)                                         \
  [[gnu::noinline]] auto name(T value, auto... order) noexcept { \
    const Step step(__builtin_return_address(0));                \
    return Plain::name(value, order...);                         \
  }
  PLAIT_STEP(store)
  PLAIT_STEP(exchange)
  PLAIT_STEP(fetch_add)
  PLAIT_STEP(fetch_sub)
  PLAIT_STEP(fetch_and)
  PLAIT_STEP(fetch_or)
  PLAIT_STEP(fetch_xor)
#undef PLAIT_STEP

  [[gnu::noinline]] T load(auto... order) const noexcept {
    const Step step(__builtin_return_address(0));
    return Plain::load(order...);
  }
  [[gnu::noinline]] bool compare_exchange_strong(T& expected, T value, auto... orders) noexcept {
    const Step step(__builtin_return_address(0));
    return Plain::compare_exchange_strong(expected, value, orders...);
  }
  bool compare_exchange_weak(T& expected, T value, auto... orders) noexcept {
    return compare_exchange_strong(expected, value, orders...);
  }
  operator T() const noexcept { return load(); }
  T operator=(T value) noexcept {
    store(value);
    return value;
  }
};

#endif

/// Adds to a number that one thread at a time writes, without a locked instruction. Returns the
/// sum.
template <class AtomicNumber>
auto add_unshared(AtomicNumber& number, decltype(number.load()) amount = 1) noexcept {
  const auto sum = number.load(std::memory_order_relaxed) + amount;
  number.store(sum, std::memory_order_relaxed);
  return sum;
}

/// What `owner` points to, which this makes from `arguments` if no thread has yet.
template <class Owner>
[[nodiscard]] auto& make_once(Owner& owner, const auto&... arguments) {
  auto* found = owner.load(std::memory_order_acquire);
  if (found != nullptr) return *found;
  auto made = std::make_unique<std::remove_pointer_t<decltype(found)>>(arguments...);
  if (!owner.compare_exchange_strong(found, made.get())) return *found;
  return *made.release();
}

}  // namespace plait::detail
