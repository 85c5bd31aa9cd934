#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "base/assert.h"
#include "base/spill_pool.h"

namespace plait::detail {

/// A vector of plain values that holds `N` in place and spills into a pool, so that pushing
/// allocates nothing once the pool is warm. Its owner passes the pool, and calls `release`.
template <class T, std::uint32_t N>
class ShortList {
 public:
  [[nodiscard]] T* begin() noexcept { return capacity_ == N ? local_.data() : spill_; }
  [[nodiscard]] const T* begin() const noexcept { return capacity_ == N ? local_.data() : spill_; }
  [[nodiscard]] T* end() noexcept { return begin() + size_; }
  [[nodiscard]] const T* end() const noexcept { return begin() + size_; }
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint32_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }

  /// The capacity must suffice.
  void append(T value) noexcept {
    PLAIT_ASSERT(size_ < capacity_);
    begin()[size_++] = value;
  }
  void append(T value, SpillPool& pool) {
    if (size_ == capacity_) [[unlikely]]
      reserve(std::size_t{capacity_} * 4, pool);
    append(value);
  }
  /// The capacity must suffice.
  void resize(std::size_t size) noexcept {
    PLAIT_ASSERT(size <= capacity_);
    size_ = static_cast<std::uint32_t>(size);
  }

  [[gnu::noinline]] void reserve(std::size_t capacity, SpillPool& pool) {
    if (capacity <= capacity_) return;
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    T* larger = static_cast<T*>(pool.allocate(capacity * item_bytes));
    const std::uint32_t size = size_;
    std::copy_n(begin(), size, larger);
    release(pool);
    spill_ = larger;
    size_ = size;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  /// Empties the list and gives back its spill.
  void release(SpillPool& pool) noexcept {
    if (capacity_ != N) [[unlikely]]
      pool.deallocate(static_cast<void*>(spill_), capacity_ * item_bytes);
    size_ = 0;
    capacity_ = N;
  }

 private:
  static constexpr std::size_t item_bytes = sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  union {
    std::array<T, N> local_{};
    T* spill_;
  };
};

}  // namespace plait::detail
