#pragma once

#include <functional>

namespace bench {

/// A peer's parallel algorithms, for the form of a program that declares no dependencies.
class Loops {
 public:
  using Body = std::function<void(int)>;

  Loops() = default;
  Loops(const Loops&) = delete;
  Loops& operator=(const Loops&) = delete;
  virtual ~Loops() = default;

  /// Calls `body(i)` for each `i` below `count`, in parallel, and waits.
  virtual void for_each(int count, const Body& body) = 0;

  /// Calls `parallel(i)` and then `ordered(i)` for each `i` below `count`, the latter in order of
  /// `i`, and waits. Item `i` starts only after item `i - in_flight` has ended.
  virtual void pipeline(int count, int in_flight, const Body& parallel, const Body& ordered) = 0;
};

}  // namespace bench
