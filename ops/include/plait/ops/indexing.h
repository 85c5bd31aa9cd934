#pragma once

// NumPy's indexing. An integer out of range, too many indices or a mask of the wrong shape throws
// `IndexError`. An element of an index array that is out of range fails the result with it. Index
// arrays must be bool or integers that int64 holds, or else they throw `TypeError`.

#include <cstdint>
#include <optional>
#include <source_location>
#include <utility>
#include <variant>
#include <vector>

#include "plait/ops/array.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/views.h"

namespace plait {

/// Python's `...`: all the axes that no other index takes.
inline constexpr struct Ellipsis {
} ellipsis;

/// Python's `None`: a new axis of length 1.
inline constexpr struct NewAxis {
} newaxis;

class Index;
namespace detail {
using IndexChoice = std::variant<std::int64_t, Slice, Ellipsis, NewAxis, Array>;
[[nodiscard]] const IndexChoice& choice_of(const Index& index) noexcept;
}  // namespace detail

/// What stands between two commas of `x[...]`.
class Index {
 public:
  /// An unsigned position past the range of int64 is out of range, and does not wrap.
  template <detail::Integer T>
  Index(T position) noexcept
      : choice_(std::cmp_greater(position, INT64_MAX) ? INT64_MAX
                                                      : static_cast<std::int64_t>(position)) {}
  Index(Slice range) noexcept : choice_(range) {}
  /// A slice, as in `{1, 3}`.
  Index(std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
        std::int64_t step = 1) noexcept
      : choice_(Slice{start, stop, step}) {}
  Index(Ellipsis rest) noexcept : choice_(rest) {}
  Index(NewAxis axis) noexcept : choice_(axis) {}
  /// Integers, or a mask.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
  Index(Array array) noexcept : choice_(std::move(array)) {}

 private:
  friend const detail::IndexChoice& detail::choice_of(const Index& index) noexcept;

  detail::IndexChoice choice_;
};

/// `x[indices]`: a copy if an index is an array, and otherwise a view. A bool array is a mask; it
/// decides the shape, so the call waits for it and throws what `Engine::acquire` throws.
[[nodiscard]] Array index(const Array& x, const std::vector<Index>& indices,
                          std::source_location site = std::source_location::current());

/// `target[indices] = source`, converted as by `astype` and as if the source and the indices were
/// copied first. Of repeated indices the last wins. If one is out of range, `target` fails but
/// keeps its contents. A mask waits, as in `index`.
void assign(const Array& target, const std::vector<Index>& indices, ArrayOrScalar source,
            std::source_location site = std::source_location::current());

namespace detail {
/// Indexing with NumPy's errors: on the CPU these wait for index arrays, and throw `IndexError` for
/// an element that is out of range.
[[nodiscard]] Array index_checked(const Array& x, const std::vector<Index>& indices);
void assign_checked(const Array& target, const std::vector<Index>& indices, ArrayOrScalar source);
}  // namespace detail

/// Copies the elements at integer `indices` along `axis`, or of the flattened array if there is no
/// axis. The shape of `indices` replaces that axis.
[[nodiscard]] Array take(const Array& x, const Array& indices, std::optional<int> axis = {},
                         std::source_location site = std::source_location::current());

}  // namespace plait
