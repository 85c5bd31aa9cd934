#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "base/atomic.h"
#include "base/spin.h"

namespace plait::detail {

/// Keeps an object alive for references that are made on one core and dropped on another. Until
/// its first owner has gone, the two are counted on separate cache lines.
class RefCount {
 public:
  /// The caller is the first owner.
  void adopt(std::shared_ptr<void> object) noexcept { object_ = std::move(object); }

  void retain() noexcept {
    if (retained_.fetch_add(1, std::memory_order_relaxed) >= bias)
      balance_.fetch_add(1, std::memory_order_relaxed);
  }
  // Either release may destroy the object, and this count with it.
  void release() noexcept { change(-1); }
  void release_first_owner() noexcept {
    change(retained_.fetch_add(bias, std::memory_order_relaxed) - bias);
  }

 private:
  static constexpr std::int64_t bias = std::int64_t{1} << 61U;

  void change(std::int64_t amount) noexcept {
    if (balance_.fetch_add(amount, std::memory_order_acq_rel) + amount != 0) return;
    const std::shared_ptr<void> last = std::move(object_);
  }

  alignas(cache_padding) Atomic<std::int64_t> retained_ = 0;
  alignas(cache_padding) Atomic<std::int64_t> balance_ = bias;
  std::shared_ptr<void> object_;
};

}  // namespace plait::detail
