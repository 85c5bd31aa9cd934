#pragma once

// Which types travel between the ranks of a `Cluster`, and as what bytes.

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "plait/ops/array.h"

namespace plait::mpi {

/// Specialise it to let a `T` travel as some type `U` that already does, with `static U pack(const
/// T&)` and `static T unpack(U)`. Any thread may call them. What they throw fails the copy.
template <class T>
struct Codec {};

}  // namespace plait::mpi

namespace plait::detail::mpi {

using Bytes = std::vector<std::byte>;

template <class T>
concept Coded = requires(const T& value) {
  { plait::mpi::Codec<T>::unpack(plait::mpi::Codec<T>::pack(value)) } -> std::convertible_to<T>;
};
template <class T>
using Code = std::remove_cvref_t<decltype(plait::mpi::Codec<T>::pack(std::declval<const T&>()))>;

/// Whether it is seen to hold an address. A struct's members cannot be seen.
template <class T>
inline constexpr bool points = std::is_pointer_v<T> || std::is_member_pointer_v<T> ||
                               std::ranges::view<T> || std::contiguous_iterator<T>;
template <class T>
inline constexpr bool points<const T> = points<T>;
template <class T>
inline constexpr bool points<T&> = true;
template <class T>
inline constexpr bool points<std::reference_wrapper<T>> = true;
template <class T>
inline constexpr bool points<std::optional<T>> = points<T>;
template <class T, std::size_t count>
inline constexpr bool points<std::array<T, count>> = points<T>;
template <class A, class B>
inline constexpr bool points<std::pair<A, B>> = points<A> || points<B>;
template <class... Parts>
inline constexpr bool points<std::tuple<Parts...>> = (points<Parts> || ...);
template <class... Parts>
inline constexpr bool points<std::variant<Parts...>> = (points<Parts> || ...);

/// Its bytes mean the same in another process.
template <class T>
concept Flat = std::is_trivially_copyable_v<T> && !Coded<T> && !points<T>;

template <class T>
inline constexpr bool is_list = false;
template <class T, class Allocator>
inline constexpr bool is_list<std::vector<T, Allocator>> = true;
template <class T, class Traits, class Allocator>
inline constexpr bool is_list<std::basic_string<T, Traits, Allocator>> = true;

template <class T>
concept FlatList =
    is_list<T> && !Coded<T> && std::ranges::contiguous_range<T> && Flat<typename T::value_type> &&
    std::default_initializable<typename T::value_type>;

/// MPI reads and writes it where it lies. Any other is packed into `Bytes` first.
template <class T>
concept Direct = std::is_void_v<T> || FlatList<T> || (Flat<T> && std::default_initializable<T>);

template <class T>
concept Tuple = requires { std::tuple_size<T>::value; };

/// Calls `use(std::type_identity<Part>()...)` with the types of a tuple's parts.
template <Tuple T, class Use>
constexpr auto with_parts(const Use& use) {
  return [&]<std::size_t... i>(std::index_sequence<i...>) {
    return use(std::type_identity<std::remove_cv_t<std::tuple_element_t<i, T>>>()...);
  }(std::make_index_sequence<std::tuple_size_v<T>>());
}

/// The most that any part of a type takes to travel, in rising order.
enum class Needs : std::uint8_t { bytes, waits, codec };

/// `depth` ends the search of a type whose code holds that type again, as a tree's does.
template <class T, int depth = 4>
constexpr Needs needs() {
  if constexpr (std::is_void_v<T> || Flat<T> || depth == 0) {
    return Needs::bytes;
  } else if constexpr (Coded<T>) {
    return needs<Code<T>, depth - 1>();
  } else if constexpr (std::same_as<T, Array>) {
    return Needs::waits;
  } else if constexpr (is_list<T>) {
    return needs<typename T::value_type, depth>();
  } else if constexpr (Tuple<T>) {
    return with_parts<T>([]<class... Parts>(std::type_identity<Parts>...) {
      return std::max({Needs::bytes, needs<Parts, depth>()...});
    });
  } else {
    return Needs::codec;
  }
}

class Packer {
 public:
  /// Arrays on `engine` arrive on that of the `Unpacker`, and all others on the default engine.
  explicit Packer(Bytes& bytes, Engine* engine = nullptr) noexcept
      : bytes_(bytes), engine_(engine) {}

  template <class T>
  void put(const T& value) {
    if constexpr (Coded<T>) {
      put(plait::mpi::Codec<T>::pack(value));
    } else if constexpr (Flat<T>) {
      append(std::as_bytes(std::span(&value, 1)));
    } else if constexpr (FlatList<T>) {
      put(value.size());
      append(std::as_bytes(std::span(value)));
    } else if constexpr (is_list<T>) {
      put(value.size());
      for (const auto& element : value) put<typename T::value_type>(element);
    } else if constexpr (Tuple<T>) {
      std::apply([&](const auto&... parts) { (put(parts), ...); }, value);
    } else if constexpr (std::same_as<T, Array>) {
      put_array(value);
    }
  }

 private:
  void append(std::span<const std::byte> more);
  void put_array(const Array& array);

  Bytes& bytes_;
  Engine* engine_;
};

class Unpacker {
 public:
  explicit Unpacker(std::span<const std::byte> bytes, Engine* engine = nullptr) noexcept
      : bytes_(bytes), engine_(engine) {}

  template <class T>
  [[nodiscard]] T take() {
    if constexpr (Coded<T>) {
      return plait::mpi::Codec<T>::unpack(take<Code<T>>());
    } else if constexpr (Flat<T>) {
      std::array<std::byte, sizeof(T)> raw;
      fill(raw);
      return std::bit_cast<T>(raw);
    } else if constexpr (is_list<T>) {
      return take_list<T>(take<std::size_t>());
    } else if constexpr (Tuple<T>) {
      return with_parts<T>([&]<class... Parts>(std::type_identity<Parts>...) {
        return T{take<Parts>()...};  // Braces fix the order.
      });
    } else {
      return take_array();
    }
  }

 private:
  template <class T>
  [[nodiscard]] T take_list(std::size_t size) {
    T list;
    if constexpr (FlatList<T>) {
      list.resize(size);
      fill(std::as_writable_bytes(std::span(list)));
    } else {
      list.reserve(size);
      while (list.size() < size) list.push_back(take<typename T::value_type>());
    }
    return list;
  }
  void fill(std::span<std::byte> target);
  [[nodiscard]] Array take_array();

  std::span<const std::byte> bytes_;
  Engine* engine_;
};

}  // namespace plait::detail::mpi
