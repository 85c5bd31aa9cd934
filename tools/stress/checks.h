#pragma once

// What a scenario reports to. Any thread may call these.

#include <atomic>
#include <cstdint>
#include <source_location>
#include <string_view>
#include <utility>

#include "plait/engine.h"
#include "plan.h"

namespace plait::stress {

#ifdef PLAIT_SANITIZED
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// Ends the run.
[[noreturn]] void fail(std::string_view what,
                       std::source_location site = std::source_location::current()) noexcept;

inline void require(bool holds, const char* otherwise,
                    std::source_location site = std::source_location::current()) noexcept {
  if (!holds) fail(otherwise, site);
}

/// Counts operations whose results are checked. It is also the sign of progress.
void count_operations(std::uint64_t count) noexcept;
void count_faults(std::uint64_t count) noexcept;
/// Sets the scenario's line under the closing table.
void set_note(std::string_view note) noexcept;

/// A member of whatever must be destroyed exactly once, and by the end of its round.
class Token {
 public:
  // Relaxed, like all the checks' own atomics, so that they hide no race from ThreadSanitizer.
  Token() noexcept { alive.fetch_add(1, std::memory_order_relaxed); }
  Token(const Token&) noexcept : Token() {}
  Token& operator=(const Token&) = default;
  ~Token() {
    require(alive.fetch_sub(1, std::memory_order_relaxed) > 0, "something was destroyed twice");
  }

  static inline constinit std::atomic<std::int64_t> alive = 0;
};

/// What bodies throw. Making one allocates nothing that can be refused.
struct Injected : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "an injected fault"; }
};

/// SplitMix64, which gives the same numbers with any standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) noexcept : state_(seed) {}

  static std::uint64_t scramble(std::uint64_t x) noexcept {
    x = (x ^ x >> 30U) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27U) * 0x94d049bb133111eb;
    return x ^ x >> 31U;
  }
  std::uint64_t operator()() noexcept { return scramble(state_ += 0x9e3779b97f4a7c15); }
  int below(int limit) noexcept { return static_cast<int>(((*this)() >> 32U) * limit >> 32U); }
  bool one_in(int times) noexcept { return below(times) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) noexcept {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

 private:
  std::uint64_t state_;
};

/// Calls `work` on `count` new threads at once, each with numbers of its own.
void on_threads(int count, Random& random, detail::FunctionRef<void(Random&)> work);

/// Any schedule and limits, and up to `threads` workers.
[[nodiscard]] EngineOptions random_engine(Random& random, int threads);

}  // namespace plait::stress
