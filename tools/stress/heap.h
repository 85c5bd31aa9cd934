#pragma once

// The process's `operator new`, which counts, and fails on request.

#include <cstdint>
#include <utility>

namespace plait::stress {

/// Bytes from `operator new` that have not been deleted.
[[nodiscard]] std::int64_t heap_bytes() noexcept;

/// While it lives, `allowed` allocations succeed, the next `refused` fail, and later ones succeed.
/// It covers all threads, and the memory of buffers too.
class Shortage {
 public:
  Shortage(std::int64_t allowed, std::int64_t refused) noexcept;
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();

  /// Whether one is alive, and has refused an allocation.
  [[nodiscard]] static bool struck() noexcept;
};

/// While it lives, this thread's allocations are the checks' own, which a shortage spares.
class Spared {
 public:
  Spared() noexcept : before_(std::exchange(now, true)) {}
  Spared(const Spared&) = delete;
  Spared& operator=(const Spared&) = delete;
  ~Spared() { now = before_; }

  static inline constinit thread_local bool now = false;

 private:
  bool before_;
};

}  // namespace plait::stress
