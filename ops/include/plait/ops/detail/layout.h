#pragma once

// Shapes, strides and the making of arrays. Every error starts with `caller`.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "plait/engine/detail/inline_execution.h"
#include "plait/ops/array.h"
#include "plait/ops/axes.h"
#include "plait/ops/views.h"

namespace plait::detail {

using Extents = std::span<const std::int64_t>;

/// The number of elements. Throws `ValueError` for a negative extent, too many axes, or more bytes
/// than an `int64_t` counts.
std::int64_t checked_size(const Shape& shape, DType dtype, const char* caller);

/// The sum of two extents. Throws `ValueError` if it overflows.
[[nodiscard]] std::int64_t checked_sum(std::int64_t a, std::int64_t b, const char* caller);

[[nodiscard]] Shape row_major_strides(const Shape& shape);

/// Resolves a negative axis. Throws `IndexError` if it is out of range.
[[nodiscard]] int checked_axis(int axis, int rank, const char* caller);

/// Bit `i` says whether axis `i` is among `axes`. Throws as `Axes` says.
[[nodiscard]] std::uint64_t checked_axes(const Axes& axes, int rank, const char* caller);

/// The extents or strides on the axes whose bits are set.
[[nodiscard]] Shape on_axes(const Shape& values, std::uint64_t axes);

/// The shape that both broadcast to, if there is one.
[[nodiscard]] std::optional<Shape> joint_shape(const Shape& a, const Shape& b);

/// The shape that both broadcast to. Throws `ValueError` if there is none.
[[nodiscard]] Shape broadcast_shapes(const Shape& a, const Shape& b, const char* caller);

/// Throws `ValueError` unless `from` broadcasts to `to`.
void require_broadcast(const Shape& from, const Shape& to, const char* caller);

/// What an assignment to `shape` reads: `source` without surplus leading axes of length 1. Throws
/// as `require_broadcast` does.
[[nodiscard]] Array fitted(Array source, const Shape& shape, const char* caller);

/// Throws `ValueError` if the array is read-only.
void require_writable(const Array& array, const char* caller);

/// The access that `reads`, `writes`, `overwrites` or `commutes` gives, by `mode`.
[[nodiscard]] Access access_to(const Array& array, Mode mode, const char* caller);

/// How the running operation named all of the array, if it did.
[[nodiscard]] std::optional<Mode> declared_mode(const Context& context, const Array& array);
/// The first element, of any dtype, with the checks of `Array::data`.
[[nodiscard]] std::byte* declared_element(const Context& context, const Array& array,
                                          bool modifies);

/// A turn in which to copy out the elements. A body has that already for its own arrays.
class ReadingTurn {
 public:
  /// Throws the array's failure. `site` is the program's line, if the caller knows it.
  ReadingTurn(const Array& array, const char* caller, std::source_location site = {});
  void release() noexcept {
    own_.give_up();
    lease_.release();
  }

 private:
  Access access_;
  InlineExecution own_;
  Lease lease_;
};

/// Throws `Error` for an empty handle.
void require_handle(const Array& array, const char* caller);

/// The engine that the array lives on. Throws `Error` for an empty handle.
[[nodiscard]] Engine& engine_of(const Array& array, const char* caller);

/// The array's engine, for an operator that runs on the CPU alone. Throws `Error` for an array on
/// another device.
[[nodiscard]] Engine& host_engine_of(const Array& array, const char* caller);

/// For a result that goes beside the array. Throws `Error` for an empty handle.
[[nodiscard]] inline Placement placement_of(const Array& array, const char* caller) {
  return {engine_of(array, caller), array.device()};
}

/// What a slice chooses on an axis. The step is 1 unless there are two elements.
struct Range {
  std::int64_t start, length, step;
};
/// Throws `ValueError` for a step of 0.
[[nodiscard]] Range resolve(const Slice& slice, std::int64_t extent);

/// The bytes of its elements, packed.
[[nodiscard]] inline std::size_t byte_size(const Array& array) {
  return static_cast<std::size_t>(array.size() * item_size(array.dtype()));
}

/// Where in its buffer a non-empty array's lowest byte lies, and the byte after its highest.
[[nodiscard]] std::pair<std::int64_t, std::int64_t> byte_range(const Array& array);

/// The array's axes from the widest stride to the narrowest. Empty if they are in that order
/// already, leaving aside those that repeat an element.
[[nodiscard]] std::vector<int> memory_order(const Array& array);

/// Whether two indices may lead to one element, as in a sliding window.
[[nodiscard]] bool may_repeat(const Shape& shape, const Shape& strides);

[[nodiscard]] Array with_read_only(const Array& array, bool read_only);

/// Whether two arrays have the same bytes at every index.
[[nodiscard]] inline bool are_same_elements(const Array& a, const Array& b) noexcept {
  return a.buffer() == b.buffer() && a.offset() == b.offset() &&
         item_size(a.dtype()) == item_size(b.dtype()) && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

/// Whether two arrays may have a byte in common, also through separate imports.
[[nodiscard]] bool may_overlap(const Array& a, const Array& b);

struct ArrayMaker {
  /// A new row-major array, yet to be written.
  [[nodiscard]] static Array fresh(const Shape& shape, DType dtype, Placement where,
                                   const char* caller);

  /// An array over `buffer`. The caller vouches that the shape is valid and that every element lies
  /// inside. It is read-only if asked, or if a stride of 0 repeats an element.
  [[nodiscard]] static Array over(Buffer buffer, DType dtype, const Shape& shape,
                                  const Shape& strides, std::int64_t offset, bool read_only);

  /// Changes nothing else, so that references to the shape and the buffer stay valid.
  static void set_read_only(Array& array, bool read_only) noexcept { array.read_only_ = read_only; }

  /// Makes a new array without axes a number: read-only, in memory that never changes again.
  static void freeze(Array& array);

  /// An array with the buffer, dtype and writability of `base`. The caller vouches for the layout.
  [[nodiscard]] static Array view(const Array& base, const Shape& shape, const Shape& strides,
                                  std::int64_t offset);

  /// For an array that is about to be destroyed. See `detail::recycle`.
  static void recycle(Array& array) noexcept;

 private:
  static void lay_out(Array& array, Extents shape, Extents strides, std::int64_t offset);
};

/// The element whose indices are all 0, for a caller that has its turn, or that has just made the
/// array. Throws `Error` unless the array is in the host's memory.
[[nodiscard]] std::byte* first_element(const Array& array);

}  // namespace plait::detail
