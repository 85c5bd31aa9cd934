#include "pool.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "plait/engine/detail/recycler.h"
#include "plait/storage/budget.h"
#include "plait/storage/detail/memory.h"
#include "size_class.h"

namespace plait::detail {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;

// Sanitizers abort on an absurd request, and overcommitting kernels kill the process later.
bool exceeds_machine(std::size_t size) {
  struct sysinfo machine = {};
  return size >= huge_page && sysinfo(&machine) == 0 &&
         size / machine.mem_unit > machine.totalram + machine.totalswap;
}

std::byte* allocate_small_pages(std::size_t size) {
  void* data = nullptr;
  if (posix_memalign(&data, memory_alignment, std::max<std::size_t>(size, 1)) != 0) return nullptr;
  return static_cast<std::byte*>(data);
}

// The kernel uses huge pages only for aligned ranges, so map extra and cut off both ends.
std::byte* allocate_huge_pages(std::size_t capacity) {
  void* mapped = mmap(nullptr, capacity + huge_page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page;
  std::byte* data = static_cast<std::byte*>(mapped) + head;
  if (head != 0) munmap(mapped, head);
  munmap(data + capacity, huge_page - head);
  madvise(data, capacity, MADV_HUGEPAGE);
  return data;
}

std::byte* allocate_block(std::size_t size) {
  if (exceeds_machine(size)) return nullptr;
  if (sanitized()) return allocate_small_pages(size);
  const std::size_t capacity = size_class(size).capacity;
  return capacity < huge_page ? allocate_small_pages(capacity) : allocate_huge_pages(capacity);
}

void free_block(void* data, std::size_t capacity) {
  if (sanitized() || capacity < huge_page) {
    std::free(data);
  } else {
    munmap(data, capacity);
  }
}

}  // namespace

// The first bytes of a cached block.
struct BlockPool::Block {
  explicit Block(std::size_t bytes) : capacity(bytes) { in_class.block = in_age.block = this; }

  Link in_class;
  Link in_age;
  std::size_t capacity;
};

void BlockPool::Link::insert(Link& link) noexcept {
  link.next = next;
  link.previous = this;
  next->previous = &link;
  next = &link;
}

void BlockPool::Link::remove() const noexcept {
  next->previous = previous;
  previous->next = next;
}

BlockPool::BlockPool() { lock_across_fork(mutex_); }

BlockPool& BlockPool::instance() {
  static auto* const pool = make_singleton([] { return new BlockPool; });
  return *pool;
}

std::byte* BlockPool::take(std::size_t size) {
  {
    const std::scoped_lock lock(mutex_);
    if (Block* block = classes_[size_class(size).index].next->block) {
      detach(*block);
      return reinterpret_cast<std::byte*>(block);
    }
  }
  if (std::byte* data = allocate_block(size)) return data;
  trim();
  if (std::byte* data = allocate_block(size)) return data;
  throw MemoryError("out of memory: the system refused " + std::to_string(size) + " bytes");
}

std::byte* BlockPool::take_zeroed(std::size_t size) noexcept {
  return size >= 16 * huge_page && !sanitized() ? allocate_block(size) : nullptr;
}

void BlockPool::give_zeroed(std::byte* data, std::size_t size) noexcept {
  free_block(data, size_class(size).capacity);
}

void BlockPool::give(std::byte* data, std::size_t size) noexcept {
  const auto [index, capacity] = size_class(size);
  std::unique_lock lock(mutex_);
  if (capacity > cap_ || sanitized()) {
    lock.unlock();
    free_block(data, capacity);
    return;
  }
  auto* block = ::new (data) Block(capacity);
  classes_[index].insert(block->in_class);
  by_age_.insert(block->in_age);
  cached_ += capacity;
  shrink(std::move(lock), cap_);
}

void BlockPool::set_cap(std::size_t cap) noexcept {
  std::unique_lock lock(mutex_);
  cap_ = cap;
  shrink(std::move(lock), cap);
}

void BlockPool::trim() noexcept { shrink(std::unique_lock(mutex_), 0); }

std::size_t BlockPool::cached() noexcept {
  const std::scoped_lock lock(mutex_);
  return cached_;
}

void BlockPool::detach(const Block& block) noexcept {
  block.in_class.remove();
  block.in_age.remove();
  cached_ -= block.capacity;
}

void BlockPool::shrink(std::unique_lock<std::mutex> lock, std::size_t target) noexcept {
  Link dropped;
  while (cached_ > target) {
    Block& oldest = *by_age_.previous->block;
    detach(oldest);
    dropped.insert(oldest.in_age);
  }
  lock.unlock();  // Unmapping is slow.
  while (Block* block = dropped.next->block) {
    block->in_age.remove();
    free_block(block, block->capacity);
  }
}

}  // namespace plait::detail
