#pragma once

// What a buffer's variable owns. It is not part of the supported interface.

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>

#include "plait/engine/context.h"

namespace plait {
class Buffer;
}

namespace plait::detail {

inline constexpr std::size_t memory_alignment = 64;

/// Whether the user has set a limit to the budget.
[[nodiscard]] bool has_memory_limit() noexcept;

/// For a handle that is about to be dropped. If it is the last one of a small buffer that nothing
/// uses, the calling thread takes it for its next buffer of that size, whose versions go on from
/// it.
void recycle(Buffer& buffer) noexcept;

/// A run of bytes, charged to the budget for as long as it lives.
class Memory : public Resource {
 public:
  /// Plait's own bytes. Never waits; throws `MemoryError` above an explicit limit.
  [[nodiscard]] static std::unique_ptr<Memory> make(std::size_t size, Device device = {});

  /// Foreign bytes, valid until `owner` is destroyed, of which `charge` count against the budget.
  [[nodiscard]] static std::unique_ptr<Memory> borrow(std::span<std::byte> bytes, Device device,
                                                      std::size_t charge, bool read_only,
                                                      std::unique_ptr<Resource> owner);

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool read_only() const noexcept { return read_only_; }
  [[nodiscard]] bool foreign() const noexcept { return foreign_; }
  [[nodiscard]] Device device() const noexcept { return device_; }

  /// The bytes, allocated on first use. Throws `MemoryError`, and `Error` if they are on a device
  /// other than that of `context`, which is null for the host.
  [[nodiscard]] std::byte* data(const Context* context = nullptr) {
    return device_.is_cpu() ? unchecked_data() : reach(context);
  }
  /// The bytes, allocated on first use, whatever device they are on.
  [[nodiscard]] std::byte* unchecked_data() {
    std::byte* data = address();
    return data != nullptr ? data : allocate();
  }
  /// The bytes, or null if they have yet to be allocated.
  [[nodiscard]] std::byte* address() const noexcept {
    return data_.load(std::memory_order_acquire);  // Pairs with the exchange in `allocate`.
  }

  /// For new memory that no other thread has. Allocates it as pages that the system zeroes when
  /// they are first touched, if it is large enough for that to pay. Returns whether it has.
  [[nodiscard]] virtual bool allocate_zeroed() noexcept { return false; }
  /// Whether bytes that have yet to be allocated count against the budget, as they do at first.
  virtual void set_reserved(bool /*reserved*/) noexcept {}

  /// Counts foreign code that may touch the bytes at any time, in the given mode.
  void share(Mode mode) noexcept { ++sharers(mode); }
  void unshare(Mode mode) noexcept { --sharers(mode); }
  /// Whether an access in this mode could conflict with such code.
  [[nodiscard]] bool conflicts(Mode mode) const noexcept {
    return foreign_writers_ > 0 || (mode != Mode::read && foreign_readers_ > 0);
  }

  /// Marks new memory as a number's: once the pending writes have ended, it never changes.
  void freeze() noexcept { frozen_ = true; }
  [[nodiscard]] bool frozen() const noexcept { return frozen_; }
  /// Marks new memory as a result under the Array API's rules, where nothing is a number.
  void mark_standard() noexcept { standard_ = true; }
  [[nodiscard]] bool standard() const noexcept { return standard_; }

  /// For allocated memory of the host's pool: stops counting it as live, until `renew`.
  void set_aside() noexcept;
  /// Makes it as new, with another size of the same capacity.
  void renew(std::size_t size) noexcept;

 protected:
  explicit Memory(std::size_t size) noexcept : size_(size) {}
  /// Foreign bytes.
  Memory(std::span<std::byte> bytes, bool read_only) noexcept;

  std::atomic<std::byte*> data_ = nullptr;
  Device device_;

 private:
  template <std::size_t capacity>
  class Small;
  class Pooled;
  class Borrowed;

  virtual std::byte* allocate();
  virtual std::byte* reach(const Context* /*context*/) { return unchecked_data(); }
  std::atomic<int>& sharers(Mode mode) noexcept {
    return mode == Mode::read ? foreign_readers_ : foreign_writers_;
  }

  std::size_t size_;
  std::atomic<int> foreign_readers_ = 0;
  std::atomic<int> foreign_writers_ = 0;
  bool read_only_ = false;
  bool foreign_ = false;
  bool frozen_ = false;
  bool standard_ = false;
  bool is_spare_ = false;
};

}  // namespace plait::detail
