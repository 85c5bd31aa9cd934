#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <utility>

namespace plait {

inline constexpr int max_rank = 32;

namespace detail {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// A vector of `int64_t` that allocates only past `inline_capacity` values.
template <std::size_t inline_capacity>
class SmallVector {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  SmallVector() noexcept = default;
  SmallVector(std::initializer_list<std::int64_t> values) { append(values); }
  template <std::convertible_to<std::span<const std::int64_t>> Range>
  SmallVector(const Range& values) {
    append(values);
  }
  SmallVector(const SmallVector& other) {
    if (other.allocated()) {
      append(other);
    } else {
      store_ = other.store_;
      size_ = other.size_;
    }
  }
  SmallVector(SmallVector&& other) noexcept
      : store_(other.store_),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, inline_capacity)) {}
  SmallVector& operator=(SmallVector other) noexcept {
    std::swap(store_, other.store_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~SmallVector() {
    if (allocated()) delete[] store_.heap;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] iterator data() noexcept { return allocated() ? store_.heap : store_.local.data(); }
  [[nodiscard]] const_iterator data() const noexcept {
    return allocated() ? store_.heap : store_.local.data();
  }
  [[nodiscard]] iterator begin() noexcept { return data(); }
  [[nodiscard]] iterator end() noexcept { return data() + size_; }
  [[nodiscard]] const_iterator begin() const noexcept { return data(); }
  [[nodiscard]] const_iterator end() const noexcept { return data() + size_; }
  [[nodiscard]] std::int64_t& operator[](std::integral auto i) noexcept { return data()[i]; }
  [[nodiscard]] std::int64_t operator[](std::integral auto i) const noexcept { return data()[i]; }
  [[nodiscard]] std::int64_t back() const noexcept { return data()[size_ - 1]; }

  void push_back(std::int64_t value) {
    if (size_ == capacity_) grow();
    data()[size_++] = value;
  }
  /// `values` must not be part of this vector.
  void append(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) noexcept {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {  // Faster than a call to memcmp.
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool allocated() const noexcept { return capacity_ > inline_capacity; }

  [[gnu::noinline]] void grow() {
    auto* larger = new std::int64_t[std::size_t{capacity_} * 2];
    std::copy(begin(), end(), larger);
    if (allocated()) delete[] store_.heap;
    store_.heap = larger;
    capacity_ *= 2;
  }

  union Store {
    std::array<std::int64_t, inline_capacity> local;
    std::int64_t* heap;
  } store_ = {};
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = inline_capacity;
};

/// Prints as `(2, 3)`.
std::ostream& operator<<(std::ostream& stream, const SmallVector<4>& shape);

}  // namespace detail

/// One number for each axis: a contiguous range of `int64_t`, made from a braced list, a vector or
/// a span.
using Shape = detail::SmallVector<4>;

}  // namespace plait
