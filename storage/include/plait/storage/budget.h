#pragma once

// The process's memory, on the host and on devices together: what is in use, and how much may be.
// Any thread may call these functions.

#include <cstddef>
#include <optional>

#include "plait/engine/error.h"

namespace plait {

/// A request above the memory limit, or an allocation that the system refused.
class MemoryError : public Error {
 public:
  using Error::Error;
};

struct MemoryStats {
  /// Allocated for buffers and scratch. Imported memory is not counted.
  std::size_t live_bytes = 0;
  /// Freed, and kept for reuse.
  std::size_t cached_bytes = 0;
  /// The highest that `live_bytes` has been.
  std::size_t peak_bytes = 0;
  /// Charged to the budget but not allocated by Plait: buffers yet to be written, and deferred
  /// imports.
  std::size_t reserved_bytes = 0;
};

struct MemoryOptions {
  /// Making a buffer waits for pending work while live and reserved bytes would pass this, and one
  /// larger request throws `MemoryError`. 0 means `PLAIT_MEMORY_LIMIT`, or else a moving limit, 128
  /// MiB above what the program itself holds, that refuses nothing.
  std::size_t limit = 0;
  /// The cap on each pool's part of `cached_bytes`. Unset means 256 MiB, or half of `limit` if that
  /// is less; with no limit, a CUDA device may cache a quarter of its memory.
  std::optional<std::size_t> cache_limit = {};
};

[[nodiscard]] MemoryStats memory_stats();

/// Returns all cached memory to the system. Freeing a CUDA device's waits for that device.
void trim_memory();

/// Replaces the options, for all engines. Throws `Error` for a bad `PLAIT_MEMORY_LIMIT`.
void configure_memory(const MemoryOptions& options);

}  // namespace plait
