#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/engine.h"
#include "plait/ops/dtype.h"
#include "plait/ops/error.h"
#include "plait/ops/shape.h"
#include "plait/storage/buffer.h"

namespace plait {

namespace detail {
struct ArrayMaker;
}

/// The caller's own turn at an array's elements, from `Array::lease`. Conflicting later work waits
/// until it is dropped. Like a `Lease`, it belongs to the thread that took it.
template <Element T>
class [[nodiscard]] HostLease {
 public:
  /// The element whose indices are all 0. The array's strides lead to the others.
  [[nodiscard]] T* data() const& noexcept { return data_; }
  T* data() const&& = delete;  // The pointer would outlast the turn.
  [[nodiscard]] T& operator[](std::int64_t offset) const noexcept { return data_[offset]; }

 private:
  friend class Array;
  HostLease(Buffer buffer, Lease lease, T* data) noexcept
      : buffer_(std::move(buffer)), lease_(std::move(lease)), data_(data) {}

  Buffer buffer_;
  Lease lease_;
  T* data_;
};

/// A shared handle to a strided view of a buffer. Copies and views share the elements and the
/// variable that orders their use; `const` applies to the handle, not the elements. Any thread may
/// use it. Once its engine has ended it can still be read and exported, but operators throw.
class Array {
 public:
  /// An empty handle. Any use of its elements is an error.
  Array() noexcept = default;
  Array(const Array&) = default;
  Array(Array&&) noexcept = default;
  /// These rebind the handle, so `slice(x, {0, 2}) = y` does not compile. `assign` sets elements.
  Array& operator=(const Array&) & = default;
  Array& operator=(Array&&) & noexcept = default;
  ~Array() = default;

  /// False for an empty handle.
  [[nodiscard]] bool valid() const noexcept { return static_cast<bool>(buffer_); }
  /// `if (any(x))` would seem to test the elements. Read them, as with `to_vector<bool>()`.
  explicit operator bool() const = delete;
  /// Its buffer's variable.
  operator const Var&() const noexcept { return buffer_; }

  [[nodiscard]] const Buffer& buffer() const noexcept { return buffer_; }
  /// Where it lives, and where operations that name it are pushed. The reference is valid while
  /// the array is. Throws `Error` for an empty handle.
  [[nodiscard]] Engine& engine() const;
  /// Where its elements lie, and its operators run: `cpu(0)` for the host's memory.
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] int rank() const noexcept { return static_cast<int>(shape_.size()); }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  /// The distance between neighbours on each axis, in elements. It may be negative or 0.
  [[nodiscard]] const Shape& strides() const noexcept { return strides_; }
  /// Where in the buffer the element whose indices are all 0 lies, in elements.
  [[nodiscard]] std::int64_t offset() const noexcept { return offset_; }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }
  /// Whether the elements lie in row-major order, without gaps.
  [[nodiscard]] bool contiguous() const noexcept { return contiguous_; }
  /// Whether writes are refused, as for a read-only import, a broadcast, and views of them.
  [[nodiscard]] bool read_only() const noexcept { return read_only_; }

  /// The array itself if it is on `device`, and otherwise a contiguous copy there. Like any
  /// operator, it does not wait. Throws `Error`, with the reason, if there is no such device.
  [[nodiscard]] Array to(Device device) const;

  /// The element whose indices are all 0, valid until the running operation ends. Throws
  /// `TypeError` unless `T` is the element type, and `Error` unless that operation names this
  /// array's buffer or all the tiles that it touches, and may modify them if `T` is not const, and
  /// runs on the array's device.
  template <Element T>
  [[nodiscard]] T* data(const Context& context) const {
    require_access(dtype_of<T>, !std::is_const_v<T>, "data");
    return static_cast<T*>(declared_data(context, !std::is_const_v<T>));
  }

  /// Waits for the caller's own turn, to read if `T` is const and otherwise to write. Throws
  /// `TypeError` unless `T` is the element type, `Error` unless the array is on the CPU, and
  /// whatever `Engine::acquire` throws.
  template <Element T>
  HostLease<T> lease(std::source_location site = std::source_location::current()) const {
    require_access(dtype_of<T>, !std::is_const_v<T>, "lease");
    auto [turn, first] = acquire(!std::is_const_v<T>, site);
    return {buffer_, std::move(turn), static_cast<T*>(first)};
  }

  /// Waits for pending writes and returns the elements in row-major order. Throws `TypeError`
  /// unless `T` holds every value of the dtype exactly, and whatever `Engine::acquire` throws.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector() const {
    using Stored = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    std::vector<Stored> values;
    read(dtype_of<T>, [&] {
      values.resize(static_cast<std::size_t>(size_));
      return static_cast<void*>(values.data());
    });
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// Waits for pending writes and returns the only element. Throws `ValueError` if there is not
  /// exactly one, and whatever `to_vector` throws.
  template <Element T>
  [[nodiscard]] T item() const {
    require_one_element();
    return to_vector<T>()[0];
  }

 private:
  friend struct detail::ArrayMaker;

  /// For `Engine::wait` and the like. As an overwrite, it covers all that it touches.
  template <std::same_as<Array> Self>
  friend Access access_of(const Self& array, Mode mode) {
    return array.access_to_touched(mode);
  }

  [[nodiscard]] Access access_to_touched(Mode mode) const;
  [[nodiscard]] void* declared_data(const Context& context, bool modifies) const;
  void require_one_element() const;
  void require_access(DType element, bool modifies, const char* caller) const;
  [[nodiscard]] std::pair<Lease, void*> acquire(bool modifies, std::source_location site) const;
  void read(DType element, detail::FunctionRef<void*()> destination) const;

  Buffer buffer_;
  Shape shape_;
  Shape strides_;
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
  Device device_;
  DType dtype_ = DType::float64;
  bool contiguous_ = true;
  bool read_only_ = false;
};

/// Accesses to an array's buffer or, for a view of a tiled array, to the tiles that it touches. The
/// last three throw `ValueError` if the array is read-only, and `overwrites` of part of a buffer or
/// tile means `writes`.
[[nodiscard]] Access reads(const Array& array);
[[nodiscard]] Access writes(const Array& array);
[[nodiscard]] Access overwrites(const Array& array);
[[nodiscard]] Access commutes(const Array& array);

}  // namespace plait
