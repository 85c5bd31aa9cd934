#pragma once

// Accesses of a run-time number of variables.

#include <compare>
#include <concepts>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/engine/value.h"
#include "plait/engine/var.h"

namespace plait {

/// What a submitted body gets for a range of `Value`s: a random-access view of their data. `T` is
/// const if the body reads them. It is valid until the body ends.
template <class T>
class Elements {
 public:
  class Iterator {
   public:
    using iterator_category = std::random_access_iterator_tag;
    using value_type = std::remove_const_t<T>;
    using difference_type = std::ptrdiff_t;
    using pointer = T*;
    using reference = T&;

    Iterator() noexcept = default;
    explicit Iterator(T* const* at) noexcept : at_(at) {}

    T& operator*() const noexcept { return **at_; }
    T* operator->() const noexcept { return *at_; }
    T& operator[](difference_type n) const noexcept { return *at_[n]; }
    Iterator& operator+=(difference_type n) noexcept { return *this = *this + n; }
    Iterator& operator-=(difference_type n) noexcept { return *this = *this - n; }
    Iterator& operator++() noexcept { return *this += 1; }
    Iterator& operator--() noexcept { return *this -= 1; }
    Iterator operator++(int) noexcept { return Iterator(at_++); }
    Iterator operator--(int) noexcept { return Iterator(at_--); }
    Iterator operator+(difference_type n) const noexcept { return Iterator(at_ + n); }
    Iterator operator-(difference_type n) const noexcept { return Iterator(at_ - n); }
    difference_type operator-(Iterator other) const noexcept { return at_ - other.at_; }
    friend Iterator operator+(difference_type n, Iterator from) noexcept { return from + n; }
    auto operator<=>(const Iterator&) const = default;

   private:
    T* const* at_ = nullptr;
  };

  Elements() noexcept = default;
  explicit Elements(std::span<T* const> pointers) noexcept : pointers_(pointers) {}

  [[nodiscard]] Iterator begin() const noexcept { return Iterator(pointers_.data()); }
  [[nodiscard]] Iterator end() const noexcept { return Iterator(pointers_.data() + size()); }
  [[nodiscard]] std::size_t size() const noexcept { return pointers_.size(); }
  [[nodiscard]] bool empty() const noexcept { return pointers_.empty(); }
  [[nodiscard]] T& operator[](std::size_t index) const noexcept { return *pointers_[index]; }
  [[nodiscard]] T& front() const noexcept { return *pointers_.front(); }
  [[nodiscard]] T& back() const noexcept { return *pointers_.back(); }

 private:
  std::span<T* const> pointers_;
};

namespace detail {

/// A range of variables, values, arrays or anything else that `reads` makes an `Access` of.
template <class Range>
concept Handles = requires(Range& range) {
  { reads(*std::begin(range)) } -> std::derived_from<Access>;
};

/// One access for each of a range's handles. It borrows the variables, as any access does.
template <class Each, class Plain = Access, class Owner = Var>  // Parameters are compiled on use.
struct AccessRange {
  operator std::span<const Access>() const noexcept { return accesses; }

  std::vector<Plain> accesses;
  std::vector<Each> typed;  ///< `accesses` with their types, if they give a body an argument.
  std::vector<Owner> kept;  ///< If the range makes its handles as it goes.
};

template <class Range, class MakeAccess>
[[nodiscard]] auto access_each(Range& handles, const MakeAccess& make_access) {
  using Yielded = decltype(*std::begin(handles));
  using Each = std::invoke_result_t<const MakeAccess&, Yielded>;
  AccessRange<Each> made;
  for (const auto& handle : handles) {
    if constexpr (!std::is_lvalue_reference_v<Yielded>) made.kept.emplace_back(handle);
    Each access = make_access(handle);
    made.accesses.push_back(access);
    if constexpr (!std::same_as<Each, Access>) made.typed.push_back(std::move(access));
  }
  return made;
}

}  // namespace detail

// One access for each handle of a range. For `Value`s, a submitted body gets one `Elements`.
template <detail::Handles Range>
[[nodiscard]] auto reads(Range&& handles) {
  return detail::access_each(handles, [](const auto& handle) { return reads(handle); });
}
template <detail::Handles Range>
[[nodiscard]] auto writes(Range&& handles) {
  return detail::access_each(handles, [](const auto& handle) { return writes(handle); });
}
template <detail::Handles Range>
[[nodiscard]] auto overwrites(Range&& handles) {
  return detail::access_each(handles, [](const auto& handle) { return overwrites(handle); });
}
template <detail::Handles Range>
[[nodiscard]] auto commutes(Range&& handles) {
  return detail::access_each(handles, [](const auto& handle) { return commutes(handle); });
}
template <detail::Handles Range, class Combine, class... Identity>
[[nodiscard]] auto reduces(Range&& values, const Combine& combine, const Identity&... identity) {
  return detail::access_each(
      values, [&](const auto& value) { return reduces(value, combine, identity...); });
}

template <class Each>
[[nodiscard]] detail::AccessRange<Each> if_run(detail::AccessRange<Each> range) {
  for (Access& access : range.accesses) access = if_run(access);
  return range;
}

}  // namespace plait
