#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "plait/engine.h"
#include "plait/storage/placement.h"

namespace plait {

class Buffer;

namespace detail {
class Memory;

/// The memory of `buffer`. Throws `Error` if the handle is empty.
[[nodiscard]] Memory& memory_of(const Buffer& buffer);

/// A buffer of the memory that `make` returns, once `charge` bytes fit in the budget.
[[nodiscard]] Buffer make_buffer(Engine& engine, std::size_t charge,
                                 FunctionRef<std::unique_ptr<Memory>()> make);
}  // namespace detail

/// A shared handle to memory and the variable that orders its use. Handles, pending operations and
/// exports each keep it alive, also past the end of its engine, and the last one frees it.
class Buffer {
 public:
  /// An empty handle.
  Buffer() noexcept = default;

  /// Charges `size` bytes to the budget, to be allocated, 64-byte aligned and with unspecified
  /// contents, when first used. Over the budget, it waits for pending work as a push does. Throws
  /// `MemoryError` if `size` is above an explicit limit, and `Error` if the engine has ended or
  /// the device is not there.
  explicit Buffer(std::size_t size, Placement where = default_engine());

  explicit operator bool() const noexcept { return static_cast<bool>(var_); }
  bool operator==(const Buffer&) const = default;
  /// Its variable, for `reads`, `Engine::wait` and the like.
  operator const Var&() const noexcept { return var_; }

  /// In bytes.
  [[nodiscard]] std::size_t size() const;
  /// Where the memory lies: `cpu(0)` for the host's.
  [[nodiscard]] Device device() const;

  /// The contents as whole elements, valid until the running operation ends. Throws `Error` unless
  /// that operation names this buffer, and may modify it if `T` is not const. Memory on a CUDA
  /// device is given only to an operation on that device.
  template <class T>
    requires(std::is_trivially_copyable_v<T> && alignof(T) <= 64)
  [[nodiscard]] std::span<T> data(const Context& context) const {
    void* bytes = declared_data(context, !std::is_const_v<T>);
    return {static_cast<T*>(bytes), size() / sizeof(T)};
  }

 private:
  friend Buffer detail::make_buffer(Engine&, std::size_t,
                                    detail::FunctionRef<std::unique_ptr<detail::Memory>()>);
  [[nodiscard]] void* declared_data(const Context& context, bool modifies) const;

  Var var_;
};

/// Accesses to the buffer's variable. They throw `Error` if the buffer is a read-only import.
[[nodiscard]] Access writes(const Buffer& buffer);
[[nodiscard]] Access overwrites(const Buffer& buffer);
[[nodiscard]] Access commutes(const Buffer& buffer);

}  // namespace plait
