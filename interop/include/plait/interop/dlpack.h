#pragma once

// Exchange with other libraries. To look inside the structs, also include <dlpack/dlpack.h>,
// version 1.x, which Plait does not install. It is one file, from https://github.com/dmlc/dlpack.

#include <cstdint>
#include <optional>

#include "plait/ops/array.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace plait {

/// A tensor that cannot be exchanged as asked.
class BufferError : public Error {
 public:
  using Error::Error;
};

/// How operators treat memory that foreign code can reach. Pushes from C++ and C are not affected.
enum class Sharing : std::uint8_t {
  /// An operator that could conflict with the foreign side finishes before it returns. It is then a
  /// wait: it throws its own failure, and where waits are forbidden it throws before pushing. On a
  /// CUDA device it also runs after what the foreign side's stream had queued at the call.
  coherent,
  /// Operators stay asynchronous. The caller promises that nothing else, other imports included,
  /// touches the memory until a wait.
  deferred,
};

/// Pass it as a `stream` if you order the work on a CUDA device yourself.
// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline void* const no_stream = reinterpret_cast<void*>(std::intptr_t{-1});

struct ExportOptions {
  /// The consumer will only read. A read-only array is always exported so, unless `copy` is true.
  bool read_only = false;
  /// Unset makes a read-only copy if a stride is negative, which some consumers cannot take. False
  /// refuses such an array.
  std::optional<bool> copy = {};
  Sharing sharing = Sharing::coherent;
  /// For an array on a CUDA device, the consumer's stream, which must last until the deleter has
  /// been called. Null is the default stream.
  void* stream = nullptr;
};

struct ImportOptions {
  /// Unset follows the tensor's flag, and is true for a legacy tensor, which has none. False
  /// refuses a tensor that is flagged read-only, unless it is copied.
  std::optional<bool> read_only = {};
  /// Unset makes a read-only copy if the data is not aligned for its dtype. False refuses it.
  std::optional<bool> copy = {};
  Sharing sharing = Sharing::coherent;
  /// Null means the default engine, or the array's own for one of Plait's exports.
  Engine* engine = nullptr;
  /// For a tensor on a CUDA device, the producer's stream, which must last as long as a coherent
  /// import does. Null is the default stream.
  void* stream = nullptr;
};

/// Waits for pending writes, and for reads too if the export is writable, and throws as
/// `Engine::acquire` does. The tensor keeps the memory alive until its deleter is called, which may
/// happen on any thread at any time, and never waits.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(const Array& array,
                                                  const ExportOptions& options = {});

/// Exports as `to_dlpack` does, in the struct from before DLPack 1.0. That has no read-only flag,
/// so a read-only array throws `BufferError` unless the options ask for `read_only` or `copy`.
[[nodiscard]] DLManagedTensor* to_dlpack_legacy(const Array& array,
                                                const ExportOptions& options = {});

/// Takes ownership of `tensor`, even when it refuses it with `BufferError`. The deleter is called
/// once, on any thread, after the last handle, pending operation and consumer's stream; `wait_all`
/// does not wait for such a stream. One of Plait's own exports gives back the buffer that it was
/// made from.
[[nodiscard]] Array from_dlpack(DLManagedTensorVersioned* tensor,
                                const ImportOptions& options = {});
[[nodiscard]] Array from_dlpack(DLManagedTensor* tensor, const ImportOptions& options = {});

}  // namespace plait
