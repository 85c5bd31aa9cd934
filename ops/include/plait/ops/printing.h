#pragma once

#include <concepts>
#include <iosfwd>

#include "plait/ops/array.h"

namespace plait {

namespace detail {
void print(std::ostream& stream, const Array& array);
}

/// Waits for pending writes, throwing as `to_vector` does, and prints the elements in nested
/// brackets, each with the stream's width and precision. Of more than 1,000, it shows the first and
/// last three on each axis. As a template, it yields to a program's own overload.
template <std::same_as<Array> A>
std::ostream& operator<<(std::ostream& stream, const A& array) {
  detail::print(stream, array);
  return stream;
}

}  // namespace plait
