#include "plait/ops/detail/cast.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "plait/ops/detail/message.h"
#include "portable/convert.h"

namespace plait::detail {
namespace {

template <class To, class From>
void cast(std::byte* const* data, const std::int64_t* steps, std::int64_t count) {
  constexpr std::int64_t to_size = sizeof(To);
  constexpr std::int64_t from_size = sizeof(From);
  std::byte* to = data[0];
  const std::byte* from = data[1];
  const auto run = [&](std::int64_t to_step, std::int64_t from_step) {
    for (std::int64_t i = 0; i < count; ++i) {
      *reinterpret_cast<To*>(to + i * to_step) = convert<To>(load<From>(from + i * from_step));
    }
  };
  const bool packed = steps[0] == to_size && steps[1] == from_size;
  if constexpr (std::same_as<To, From> && !std::same_as<To, bool>) {
    if (packed) {
      std::memmove(to, from, static_cast<std::size_t>(count * to_size));
      return;
    }
    if (steps[0] == to_size && steps[1] == 0) {
      if (std::all_of(from, from + from_size,
                      [](std::byte each) { return each == std::byte{0}; })) {
        std::memset(to, 0, static_cast<std::size_t>(count * to_size));  // It has wider stores.
      } else {
        std::fill_n(reinterpret_cast<To*>(to), count, load<From>(from));
      }
      return;
    }
    if (steps[0] == to_size && steps[1] == 2 * to_size) return run(to_size, 2 * to_size);
  } else if constexpr ((std::is_arithmetic_v<To> && std::is_arithmetic_v<From>) ||
                       (is_complex_type<To> && std::floating_point<From>)) {
    if (packed) return run(to_size, from_size);  // Constant steps let the compiler vectorise.
  }
  if constexpr (std::same_as<To, From>) {  // A gather, as from a transposed view.
    const auto [to_step, from_step] = std::array{steps[0], steps[1]};
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i)
      *reinterpret_cast<To*>(to + i * to_step) = load<From>(from + i * from_step);
  } else {
    run(steps[0], steps[1]);
  }
}

template <class To, class From>
constexpr Loop loop_for() {
  if constexpr (is_complex_type<From> && !is_complex_type<To> && !std::same_as<To, bool>) {
    return nullptr;
  } else if constexpr (std::signed_integral<To> && std::integral<From>) {
    return loop_for<std::make_unsigned_t<To>, From>();  // Sharing the loop halves the code.
  } else {
    return cast<To, From>;
  }
}

template <class To, class... From>
constexpr std::array<Loop, sizeof...(From)> loops_to = {loop_for<To, From>()...};

template <class... Types>
constexpr auto all_loops(std::type_identity<std::tuple<Types...>> /*types*/) {
  return std::array{loops_to<Types, Types...>...};
}

}  // namespace

Loop cast_loop(DType to, DType from, const char* caller) {
  static constexpr auto loops = all_loops(std::type_identity<ElementTypes>());
  const Loop loop = loops.at(static_cast<std::size_t>(to)).at(static_cast<std::size_t>(from));
  if (loop == nullptr) {
    fail<TypeError>(caller, "converting ", from, " to ", to, " would lose the imaginary part");
  }
  return loop;
}

void convert_one(void* destination, DType to, const void* source, DType from, const char* caller) {
  const std::array data = {static_cast<std::byte*>(destination),
                           static_cast<std::byte*>(const_cast<void*>(source))};
  constexpr std::array<std::int64_t, 2> steps = {};
  cast_loop(to, from, caller)(data.data(), steps.data(), 1);
}

}  // namespace plait::detail
