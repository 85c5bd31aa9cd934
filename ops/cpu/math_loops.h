#pragma once

#include <concepts>

#include "plait/ops/detail/walk.h"
#include "plait/ops/elementwise.h"

namespace plait::detail {

template <class Functor, class... Others>
inline constexpr bool is_among = (std::same_as<Functor, Others> || ...);

/// An `elementwise_loop` on Highway's vector functions, or null if this processor has none for that
/// operator and dtype.
[[nodiscard]] Loop math_loop(Elementwise id, DType dtype);

}  // namespace plait::detail
