#include "plait/storage/detail/memory.h"

#include <array>
#include <cstdint>
#include <utility>

#include "ledger.h"
#include "plait/engine/detail/recycler.h"
#include "plait/storage/detail/device_memory.h"
#include "pool.h"

namespace plait::detail {

// Holds its bytes itself, so that a small result takes no lock.
template <std::size_t capacity>
class Memory::Small final : public Memory {
 public:
  explicit Small(std::size_t size) noexcept : Memory(size) {
    // Aligned here because an over-aligned `new` is several times slower than a plain one.
    const std::size_t skip = -reinterpret_cast<std::uintptr_t>(bytes_.data()) % memory_alignment;
    data_.store(bytes_.data() + skip, std::memory_order_relaxed);  // Nobody else sees it yet.
    add_live(size);
  }
  ~Small() override {
    if (!is_spare_) remove_live(size_);
  }

  static void* operator new(std::size_t) { return Recycler<sizeof(Small)>::take(); }
  static void operator delete(void* memory) { Recycler<sizeof(Small)>::give(memory); }

 private:
  std::array<std::byte, capacity + memory_alignment> bytes_;
};

// Reserved until its first use, and live from then on.
class Memory::Pooled final : public Memory {
 public:
  explicit Pooled(std::size_t size) noexcept : Memory(size) { add_reserved(size); }
  ~Pooled() override {
    Pooled::set_reserved(false);
    std::byte* const data = address();
    if (data == nullptr) return;
    if (zeroed_) {
      BlockPool::give_zeroed(data, size_);
    } else {
      BlockPool::instance().give(data, size_);
    }
    if (!is_spare_) remove_live(size_);
  }

  bool allocate_zeroed() noexcept override {
    std::byte* const zeros = BlockPool::take_zeroed(size_);
    if (zeros == nullptr) return false;
    zeroed_ = true;
    data_.store(zeros, std::memory_order_relaxed);
    add_live(size_);
    set_reserved(false);
    return true;
  }
  void set_reserved(bool reserved) noexcept override {
    reserved = reserved && address() == nullptr;
    if (reserved_.exchange(reserved) != reserved)
      (reserved ? add_reserved : remove_reserved)(size_);
  }

  static void* operator new(std::size_t) { return Recycler<sizeof(Pooled)>::take(); }
  static void operator delete(void* memory) { Recycler<sizeof(Pooled)>::give(memory); }

 private:
  std::atomic<bool> reserved_ = true;
  bool zeroed_ = false;
};

class Memory::Borrowed final : public Memory {
 public:
  Borrowed(std::span<std::byte> bytes, std::size_t charge, bool read_only,
           std::unique_ptr<Resource> owner) noexcept
      : Memory(bytes, read_only), charge_(charge), owner_(std::move(owner)) {
    add_imported(charge);
  }
  ~Borrowed() override { remove_imported(charge_); }

 private:
  std::size_t charge_;
  std::unique_ptr<Resource> owner_;
};

Memory::Memory(std::span<std::byte> bytes, bool read_only) noexcept
    : size_(bytes.size()), read_only_(read_only), foreign_(true) {
  // A null address means "not yet allocated", so empty memory points at anything else.
  alignas(memory_alignment) static std::byte nothing;
  data_ = bytes.empty() ? &nothing : bytes.data();
}

std::unique_ptr<Memory> Memory::make(std::size_t size, Device device) {
  if (!device.is_cpu()) return std::make_unique<DeviceMemory>(size, device, false);
  require_within_limit(size);
  if (size > small_size || sanitized()) return std::make_unique<Pooled>(size);
  if (size <= small_size / 8) return std::make_unique<Small<small_size / 8>>(size);
  if (size <= small_size / 4) return std::make_unique<Small<small_size / 4>>(size);
  if (size <= small_size / 2) return std::make_unique<Small<small_size / 2>>(size);
  return std::make_unique<Small<small_size>>(size);
}

std::unique_ptr<Memory> Memory::borrow(std::span<std::byte> bytes, Device device,
                                       std::size_t charge, bool read_only,
                                       std::unique_ptr<Resource> owner) {
  if (device.is_cpu())
    return std::make_unique<Borrowed>(bytes, charge, read_only, std::move(owner));
  return std::make_unique<DeviceMemory>(bytes, device, charge, read_only, std::move(owner));
}

void Memory::set_aside() noexcept {
  is_spare_ = true;
  remove_live(size_);
}

void Memory::renew(std::size_t size) noexcept {
  size_ = size;
  frozen_ = false;
  standard_ = false;
  is_spare_ = false;
  add_live(size);
}

std::byte* Memory::allocate() {
  std::byte* fresh = BlockPool::instance().take(size_);
  // Readers of a buffer that was never written, or the pieces of a loop, may get here together.
  if (std::byte* first = nullptr; !data_.compare_exchange_strong(first, fresh)) {
    BlockPool::instance().give(fresh, size_);
    return first;
  }
  add_live(size_);
  set_reserved(false);
  return fresh;
}

}  // namespace plait::detail
