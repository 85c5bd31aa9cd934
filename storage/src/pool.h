#pragma once

#include <array>
#include <cstddef>
#include <mutex>

namespace plait::detail {

/// Keeps freed blocks for reuse, by size class, and drops the least recently used past a cap.
class BlockPool {
 public:
  /// The process's pool. It is never destroyed, since buffers may outlive every static.
  [[nodiscard]] static BlockPool& instance();

  /// Trims and retries if the system refuses, then throws `MemoryError`.
  [[nodiscard]] std::byte* take(std::size_t size);
  /// A new block of zeros. Null if it is so small that to clear a cached one is quicker, or
  /// refused.
  [[nodiscard]] static std::byte* take_zeroed(std::size_t size) noexcept;
  /// Takes back a block from `take`.
  void give(std::byte* data, std::size_t size) noexcept;
  /// Frees a block from `take_zeroed`. In the cache it would push out blocks that are in memory,
  /// and the next request for zeros could not use it.
  static void give_zeroed(std::byte* data, std::size_t size) noexcept;

  void set_cap(std::size_t cap) noexcept;
  void trim() noexcept;
  [[nodiscard]] std::size_t cached() noexcept;

 private:
  struct Block;
  /// A node of a circular list.
  struct Link {
    Link* next = this;
    Link* previous = this;
    Block* block = nullptr;

    void insert(Link& link) noexcept;
    void remove() const noexcept;
  };

  BlockPool();
  void detach(const Block& block) noexcept;
  void shrink(std::unique_lock<std::mutex> lock, std::size_t target) noexcept;

  std::mutex mutex_;
  std::array<Link, 256> classes_;  // Each newest first, as it is the likeliest to be in cache.
  Link by_age_;                    // Newest first.
  std::size_t cached_ = 0;
  std::size_t cap_ = 0;
};

}  // namespace plait::detail
