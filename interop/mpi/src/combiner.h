#pragma once

// The reductions, as functions for `MPI_Op_create`. MPI's own know no 16-bit floats, and leave NaN
// and integer overflow open.

#include <array>
#include <cstddef>
#include <type_traits>

#include "call.h"
#include "library.h"
#include "portable/convert.h"
#include "portable/functors.h"

namespace plait::detail::mpi {

template <class Functor, class T>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature.
void combine_all(void* others, void* results, int* count, void* /*type*/) {
  const auto* other = static_cast<const std::byte*>(others);
  auto* result = static_cast<std::byte*>(results);
  for (int left = *count; left > 0; --left, other += sizeof(T), result += sizeof(T)) {
    using Wide = std::conditional_t<is_half<T>, float, T>;
    *reinterpret_cast<T*>(result) =
        convert<T>(Functor()(Wide{load<T>(other)}, Wide{load<T>(result)}));
  }
}

/// Null for a complex dtype.
[[nodiscard]] inline UserFunction* combiner(Reduction reduction, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) -> UserFunction* {
    if constexpr (is_complex_type<T>) {
      return nullptr;
    } else {
      constexpr std::array<UserFunction*, 4> functions = {
          combine_all<Add, T>, combine_all<Multiply, T>, combine_all<Minimum, T>,
          combine_all<Maximum, T>};
      return functions.at(static_cast<std::size_t>(reduction));
    }
  });
}

}  // namespace plait::detail::mpi
