#pragma once

// The reductions, as functions for `MPI_Op_create`. MPI's own know no 16-bit floats, and leave NaN
// and integer overflow open.

#include <mpi.h>

#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "call.h"
#include "plait/ops/detail/cast.h"

namespace plait::detail::mpi {

template <Reduction reduction, class T>
T combine(T a, T b) noexcept {
  if constexpr (is_half<T>) {
    return T(combine<reduction, float>(a, b));
  } else if constexpr (std::same_as<T, bool>) {
    return reduction == Reduction::sum || reduction == Reduction::max ? a || b : a && b;
  } else if constexpr (reduction == Reduction::min || reduction == Reduction::max) {
    return std::isnan(a) || (reduction == Reduction::min ? a < b : a > b) ? a : b;
  } else {
    using Wrapping = std::conditional_t<std::integral<T>, std::uint64_t, T>;
    const auto x = convert<Wrapping>(a);
    const auto y = convert<Wrapping>(b);
    return static_cast<T>(reduction == Reduction::sum ? x + y : x * y);
  }
}

template <Reduction reduction, class T>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature.
void combine_all(void* others, void* results, int* count, MPI_Datatype* /*type*/) {
  const auto* other = static_cast<const std::byte*>(others);
  auto* result = static_cast<std::byte*>(results);
  for (int left = *count; left > 0; --left, other += sizeof(T), result += sizeof(T)) {
    *reinterpret_cast<T*>(result) = combine<reduction>(load<T>(other), load<T>(result));
  }
}

/// Null for a complex dtype.
[[nodiscard]] inline MPI_User_function* combiner(Reduction reduction, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) -> MPI_User_function* {
    if constexpr (is_complex<T>) {
      return nullptr;
    } else {
      constexpr std::array<MPI_User_function*, 4> functions = {
          combine_all<Reduction::sum, T>, combine_all<Reduction::prod, T>,
          combine_all<Reduction::min, T>, combine_all<Reduction::max, T>};
      return functions.at(static_cast<std::size_t>(reduction));
    }
  });
}

}  // namespace plait::detail::mpi
