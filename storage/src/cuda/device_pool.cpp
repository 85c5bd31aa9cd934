#include "cuda/device_pool.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <sstream>
#include <utility>

#include "plait/engine/detail/extension.h"
#include "plait/storage/budget.h"
#include "size_class.h"

namespace plait::detail::device_pool {
namespace {

struct Cache {
  DeviceBlocks blocks;
  DeviceBlocks exported;
  std::size_t bytes = 0;  // Of both.
};

// Exported blocks are freed together, so that the device is waited for once.
constexpr std::size_t most_exported = 64;

constexpr std::size_t unset = SIZE_MAX;
constinit std::atomic<std::size_t> pinned_cap = 0, own_cap = unset;
constinit std::atomic<bool> in_use = false;  // Until then, there is no need to make the caches.

struct Caches {
  Caches() {
    lock_across_fork(mutex);
    in_use = true;
  }

  Cache& of(Device device, bool pinned) { return caches.at(device.index()).at(pinned ? 1 : 0); }

  std::mutex mutex;  // Guards the rest.
  std::array<std::array<Cache, 2>, Device::max_cudas> caches;
};

// Never destroyed, since buffers may outlive every static.
Caches& all() {
  static auto* const instance = make_singleton([] { return new Caches; });
  return *instance;
}

// Another library may still have work on these blocks, on any stream. `cuMemFree` only *may* wait
// for that, so this waits itself. If the wait fails, the blocks go back to the cache.
void await_consumers(Device device, DeviceBlocks& exported) noexcept {
  bool idle = false;
  cuda::clean_up(device, [&] {
    cuda::driver().synchronize_context();
    idle = true;
  });
  while (!idle && !exported.empty()) give(device, false, exported.extract(exported.begin()), true);
}

// Frees the largest first, so that few calls free much memory.
void shrink(Device device, bool pinned, std::size_t target) noexcept {
  DeviceBlocks exported;
  DeviceBlocks dropped;
  {
    const std::lock_guard lock(all().mutex);
    Cache& cache = all().of(device, pinned);
    if (cache.bytes > target || cache.exported.size() >= most_exported)
      exported.swap(cache.exported);
    for (const auto& entry : exported) cache.bytes -= entry.first;
    while (cache.bytes > target) {
      const auto largest = std::prev(cache.blocks.end());
      cache.bytes -= largest->first;
      dropped.insert(cache.blocks.extract(largest));
    }
  }
  if (!exported.empty()) await_consumers(device, exported);
  dropped.merge(exported);
  for (auto& entry : dropped) {
    cuda::clean_up(
        device, [&] { (pinned ? cuda::driver().free_pinned : cuda::driver().free)(entry.second); });
  }
}

DeviceBlocks::node_type take_cached(Device device, bool pinned, std::size_t capacity) {
  const std::lock_guard lock(all().mutex);
  Cache& cache = all().of(device, pinned);
  DeviceBlocks::node_type block = cache.blocks.extract(capacity);
  if (block) cache.bytes -= capacity;
  return block;
}

std::size_t cap_of(Device device, bool pinned) {
  const std::size_t cap = pinned ? pinned_cap : own_cap;
  return cap != unset ? cap : cuda::capacity_of(device) / 4;
}

// Returns false if the driver is out of memory.
bool try_allocate(Device device, bool pinned, std::size_t capacity, std::byte*& data) {
  try {
    cuda::with_context(device, [&] {
      if (!pinned) return cuda::driver().allocate(&data, capacity);
      cuda::driver().allocate_pinned(&data, capacity,
                                     cuda::pinned_portable | cuda::pinned_device_map);
    });
    return true;
  } catch (const MemoryError&) {
    return false;
  }
}

}  // namespace

DeviceBlocks::node_type take(Device device, bool pinned, std::size_t size) {
  cuda::require(device);
  const std::size_t capacity = size_class(size).capacity;
  if (DeviceBlocks::node_type block = take_cached(device, pinned, capacity)) return block;

  DeviceBlocks fresh;
  const auto block = fresh.emplace(capacity, nullptr);
  for (const std::size_t keep : {cap_of(device, pinned), std::size_t{0}}) {
    shrink(device, pinned, keep);
    if (try_allocate(device, pinned, capacity, block->second)) return fresh.extract(block);
  }
  std::ostringstream message;
  message << "out of memory: " << device << " refused " << size << (pinned ? " pinned" : "")
          << " bytes";
  throw MemoryError(message.str());
}

void give(Device device, bool pinned, DeviceBlocks::node_type block, bool exported) noexcept {
  const std::lock_guard lock(all().mutex);
  Cache& cache = all().of(device, pinned);
  cache.bytes += block.key();
  (exported ? cache.exported : cache.blocks).insert(std::move(block));
}

void set_caps(std::size_t pinned, std::optional<std::size_t> own) noexcept {
  pinned_cap = pinned;
  own_cap = own.value_or(unset);
}

void trim() noexcept {
  if (!in_use) return;
  for (int index = 0; index < Device::max_cudas; ++index) {
    for (const bool pinned : {false, true}) shrink(Device::cuda(index), pinned, 0);
  }
}

std::size_t cached() noexcept {
  if (!in_use) return 0;
  const std::lock_guard lock(all().mutex);
  std::size_t bytes = 0;
  for (const auto& [own, pinned] : all().caches) bytes += own.bytes + pinned.bytes;
  return bytes;
}

}  // namespace plait::detail::device_pool
