#pragma once

// Stands in for the engine's header of this name, so that Relacy sees each atomic step. It
// avoids <relacy/relacy.hpp>, which redefines `new`, `delete` and the names of the memory orders.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <relacy/atomic.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/event.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <source_location>
#include <string_view>

namespace plait::detail {

/// One atomic step in the source, with the order that is written there.
struct Step {
  std::string_view file, name;
  unsigned line = 0;
  std::memory_order order = std::memory_order_relaxed;

  bool operator==(const Step&) const = default;
};

/// Lists the steps that have run, and weakens one. It cannot allocate: Relacy would count a leak.
struct Steps {
  std::array<Step, 128> seen;
  std::size_t count = 0;
  Step weakened;
  std::memory_order weaker = std::memory_order_relaxed;

  rl::memory_order order_of(const Step& step) {
    const auto same = [&](const Step& other) { return other.line == step.line && other == step; };
    if (std::none_of(seen.begin(), seen.begin() + count, same)) seen.at(count++) = step;
    switch (same(weakened) ? weaker : step.order) {
      case std::memory_order_relaxed:
        return rl::mo_relaxed;
      case std::memory_order_release:
        return rl::mo_release;
      case std::memory_order_acq_rel:
        return rl::mo_acq_rel;
      case std::memory_order_seq_cst:
        return rl::mo_seq_cst;
      default:
        return rl::mo_acquire;
    }
  }
};
inline Steps steps;

template <class T>
class Atomic {
  using Order = std::memory_order;
  using Site = std::source_location;
  static constexpr Order strongest = std::memory_order_seq_cst;

 public:
  Atomic(T value = T()) : value_(value) {}

  T load(Order order = strongest, Site site = Site::current()) const {
    return value_.load(convert("load", order, site), info(site));
  }
#define PLAIT_STEP(name)                                                     \
  auto name(T value, Order order = strongest, Site site = Site::current()) { \
    return value_.name(value, convert(#name, order, site), info(site));      \
  }
  PLAIT_STEP(store)
  PLAIT_STEP(exchange)
  PLAIT_STEP(fetch_add)
  PLAIT_STEP(fetch_and)
#undef PLAIT_STEP

  // A failure always counts as relaxed, which asks no less of the code.
#define PLAIT_STEP(name)                                                                      \
  bool name(T& expected, T value, Order order = strongest, Order /*on_failure*/ = strongest,  \
            Site site = Site::current()) {                                                    \
    return value_.name(expected, value, convert("compare_exchange", order, site), info(site), \
                       rl::mo_relaxed, info(site));                                           \
  }
  PLAIT_STEP(compare_exchange_strong)
  PLAIT_STEP(compare_exchange_weak)
#undef PLAIT_STEP

 private:
  static rl::debug_info info(Site site) {
    return {site.function_name(), site.file_name(), site.line()};
  }
  static rl::memory_order convert(std::string_view name, Order order, Site site) {
    return steps.order_of({site.file_name(), name, site.line(), order});
  }

  rl::atomic<T> value_;
};

}  // namespace plait::detail
