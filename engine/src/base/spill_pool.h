#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

namespace plait::detail {

/// Recycles small blocks, for one thread at a time. Large ones come from the heap, and must be
/// given back. The standard pool resource will not do: GCC 12's crashes after an allocation has
/// failed.
class SpillPool {
 public:
  [[nodiscard]] void* allocate(std::size_t bytes) {
    const std::size_t size = size_class(bytes);
    if (size >= free_.size()) return ::operator new(bytes);
    if (Block* const block = free_[size]) return std::exchange(free_[size], block->next);
    return chunks_.allocate(smallest << size, smallest);
  }

  void deallocate(void* memory, std::size_t bytes) noexcept {
    const std::size_t size = size_class(bytes);
    if (size >= free_.size()) return ::operator delete(memory);
    free_[size] = ::new (memory) Block{free_[size]};
  }

 private:
  static constexpr std::size_t smallest = 64;
  struct Block {
    Block* next;
  };

  static std::size_t size_class(std::size_t bytes) noexcept {
    return std::bit_width((bytes - 1) / smallest);
  }

  std::array<Block*, 9> free_{};
  std::pmr::monotonic_buffer_resource chunks_;
};

}  // namespace plait::detail
