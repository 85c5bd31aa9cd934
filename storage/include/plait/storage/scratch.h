#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>

#include "plait/engine/context.h"

namespace plait {

namespace detail {
[[nodiscard]] void* scratch_bytes(Context& context, std::size_t count, std::size_t item_size);
}

/// `count` uninitialised elements, 64-byte aligned, that last until the running operation ends.
/// Each call gives separate memory; the pieces of a parallel loop may call it too. On a CUDA
/// device it is that device's memory. Throws `MemoryError`.
template <class T>
  requires(std::is_trivially_copyable_v<T> && alignof(T) <= 64)
[[nodiscard]] std::span<T> scratch(Context& context, std::integral auto count) {
  const auto size = static_cast<std::size_t>(count);
  return {static_cast<T*>(detail::scratch_bytes(context, size, sizeof(T))), size};
}

}  // namespace plait
