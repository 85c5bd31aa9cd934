#pragma once

// Keeps the driver's blocks for reuse: for each device, its own memory and the pinned memory of its
// transfers.
//
// Freeing a block waits for the device, and any thread may give one back, a worker too. So a cap is
// applied when a block has to be allocated, which only threads that may block do.

#include <cstddef>
#include <optional>

#include "plait/storage/detail/device_memory.h"

namespace plait::detail::device_pool {

/// Trims and retries if the driver refuses, then throws `MemoryError`.
[[nodiscard]] DeviceBlocks::node_type take(Device device, bool pinned, std::size_t size);
/// A block that was `exported` is never reused. It goes back to the driver, which waits for all
/// streams.
void give(Device device, bool pinned, DeviceBlocks::node_type block, bool exported) noexcept;

/// An unset cap for a device's own memory means a quarter of that.
void set_caps(std::size_t pinned, std::optional<std::size_t> own) noexcept;
void trim() noexcept;
[[nodiscard]] std::size_t cached() noexcept;

}  // namespace plait::detail::device_pool
