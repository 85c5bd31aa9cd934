#pragma once

// The programs' memory: how it is allocated, filled and compared.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

namespace bench {

/// Uninitialised numbers that start on a page, so that tiles share no cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(std::size_t size)
      : data_(static_cast<T*>(::operator new(size * sizeof(T), page))), size_(size) {}

  [[nodiscard]] std::span<T> all() const { return {data_.get(), size_}; }

  /// One of the consecutive parts of `length` numbers.
  [[nodiscard]] std::span<T> part(std::size_t index, std::size_t length) const {
    return all().subspan(index * length, length);
  }

 private:
  static constexpr std::align_val_t page{4096};
  struct Free {
    void operator()(T* data) const { ::operator delete(data, page); }
  };

  std::unique_ptr<T, Free> data_;
  std::size_t size_;
};

/// Bits that look random, and depend only on `index`.
inline std::uint32_t noise(std::size_t index) {
  const std::uint64_t value = (index + 1) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint32_t>(((value ^ (value >> 32)) * 0xd1342543de82ef95) >> 32);
}

void fill_with_noise(std::span<std::uint32_t> words);

/// A hash of every byte. Their number must be a multiple of 32.
std::uint64_t hash_bytes(std::span<const std::byte> bytes);

}  // namespace bench
