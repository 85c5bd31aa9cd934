#pragma once

// Memory that a CUDA device can reach. It is not part of the supported interface.

#include <atomic>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "plait/storage/detail/driver.h"
#include "plait/storage/detail/memory.h"

namespace plait::detail {

/// Other libraries' streams that have used some device memory. On each, a *mark* stands behind the
/// work that Plait's own must follow. Any thread may call any member.
class ForeignStreams {
  struct Entry {
    Entry(Device device, cuda::Handle foreign, bool is_coherent)
        : stream(foreign), coherent(is_coherent), mark(device) {}

    cuda::Handle stream;
    bool coherent;
    bool left = false;
    cuda::Marker mark;
  };

 public:
  using Id = std::list<Entry>::iterator;

  /// Adds a stream, which must last until `leave`, and marks it.
  Id join(Device device, cuda::Handle stream, bool coherent);
  /// Marks the stream a last time. Never waits.
  void leave(Id id) noexcept;
  /// Marks the coherent streams anew.
  void mark();

  /// Has later work on `stream`, whose context must be current, wait for the marks.
  void lead(cuda::Handle stream);
  /// Blocks until the device has passed the marks.
  void synchronize();

 private:
  void forget_passed();

  std::mutex mutex_;
  std::list<Entry> entries_;
};

/// The addresses of blocks, by capacity.
using DeviceBlocks = std::multimap<std::size_t, std::byte*>;

class DeviceMemory final : public Memory {
 public:
  /// Pooled bytes, allocated on first use: on the device, or `pinned` in the host's memory for
  /// transfers. Throws `Error` if the device is not there.
  DeviceMemory(std::size_t size, Device device, bool pinned);
  /// Foreign bytes, valid until `owner` is destroyed, of which `charge` count against the budget.
  DeviceMemory(std::span<std::byte> bytes, Device device, std::size_t charge, bool read_only,
               std::unique_ptr<Resource> owner);
  ~DeviceMemory() override;

  [[nodiscard]] ForeignStreams& foreign_streams() noexcept { return foreign_streams_; }
  /// Notes that another library has the address, and may go on using it, on any stream, after its
  /// deleter: JAX names one stream, computes on another, and lets go once the work is queued.
  void note_export() noexcept { exported_ = true; }

  /// Copies bytes from `offset` on to the host, before it returns, for a caller that has its turn.
  void download(std::size_t offset, std::span<std::byte> destination);

 private:
  std::byte* allocate() override;
  std::byte* reach(const Context* context) override;

  Device home_;
  std::size_t reserved_;
  std::mutex allocating_;
  DeviceBlocks::node_type block_;
  std::unique_ptr<Resource> owner_;
  ForeignStreams foreign_streams_;
  std::atomic<bool> exported_ = false;
};

/// Null unless `memory` is on a CUDA device.
[[nodiscard]] inline DeviceMemory* on_device(Memory& memory) noexcept {
  return memory.device().is_cpu() ? nullptr : static_cast<DeviceMemory*>(&memory);
}

}  // namespace plait::detail
