#include "heap.h"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace plait::stress {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

constinit std::atomic<std::int64_t> in_use = 0;
constinit std::atomic<std::int64_t> refusals = 0;  // 0 unless there is a shortage.
constinit std::atomic<std::int64_t> countdown = 0;

bool refuses() noexcept {
  const std::int64_t refused = refusals.load(relaxed);
  if (refused == 0 || Spared::now) return false;
  const std::int64_t left = countdown.fetch_sub(1, relaxed);
  return left <= 0 && left > -refused;
}

void* allocate(std::size_t size, std::align_val_t alignment = {}) noexcept {
  if (refuses()) return nullptr;
  void* memory = alignment == std::align_val_t()
                     ? std::malloc(size)
                     : memalign(static_cast<std::size_t>(alignment), size);
  in_use.fetch_add(static_cast<std::int64_t>(malloc_usable_size(memory)), relaxed);
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) noexcept {
  in_use.fetch_sub(static_cast<std::int64_t>(malloc_usable_size(memory)), relaxed);
  std::free(memory);
}

}  // namespace

std::int64_t heap_bytes() noexcept { return in_use.load(relaxed); }

Shortage::Shortage(std::int64_t allowed, std::int64_t refused) noexcept {
  countdown = allowed;
  refusals = refused;
}

Shortage::~Shortage() { refusals = 0; }

bool Shortage::struck() noexcept {
  return refusals.load(relaxed) != 0 && countdown.load(relaxed) < 0;
}

}  // namespace plait::stress

using plait::stress::allocate;
using plait::stress::or_throw;
using plait::stress::release;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(std::size_t size) { return or_throw(allocate(size)); }
void* operator new(std::size_t size, std::align_val_t to) { return or_throw(allocate(size, to)); }
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return allocate(size); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The linker sends the buffer pool's calls here, which leaves the sanitizers their own.
extern "C" int __real_posix_memalign(void** memory, std::size_t alignment, std::size_t size);
extern "C" int __wrap_posix_memalign(void** memory, std::size_t alignment, std::size_t size) {
  return plait::stress::refuses() ? ENOMEM : __real_posix_memalign(memory, alignment, size);
}
