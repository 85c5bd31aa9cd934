#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "plait/engine/await.h"
#include "plait/engine/error.h"
#include "plait/engine/var.h"

namespace plait {

namespace detail {

/// The data of a `Value`.
template <class T>
struct Cell final : Resource {
  /// Whether a copy runs no user code, and takes no time.
  static constexpr bool quick = std::is_trivially_copyable_v<T> && sizeof(T) <= 64;

  [[nodiscard]] T& contents() {
    if (!data) throw Error("the value is empty: it was taken, or its operation gave no result");
    return *data;
  }

  std::optional<T> data;
};

template <>
struct Cell<void> {
  static constexpr bool quick = true;
};

/// A copy of a value, on its way to the caller.
template <class T>
struct ValueCopy {
  static_assert(std::is_copy_constructible_v<T>,
                "plait: get and co_await copy a value; use take for one that cannot be copied");

  void from(Cell<T>* cell) { data.emplace(cell->contents()); }
  [[nodiscard]] T give() { return std::move(*data); }

  std::optional<T> data;
};

template <>
struct ValueCopy<void> {
  void from(Cell<void>* /*cell*/) {}
  void give() {}
};

template <class T>
class ValueAwaiter;

/// The private parts of a `Value`, for the templates that make and use one.
struct Values {
  template <class T>
  static Value<T> make(Var var, Cell<T>* cell) noexcept {
    return {std::move(var), cell};
  }
  template <class T>
  static Cell<T>* cell(const Value<T>& value) noexcept {
    return value.cell_;
  }
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
template <class T>
inline constexpr bool may_await_temporary = false;
#else
template <class T>
inline constexpr bool may_await_temporary = true;
#endif

}  // namespace detail

/// A shared handle to a variable that owns a `T`: shared state from `Engine::value`, or the result
/// of `Engine::submit`. It goes wherever a `Var` does, and its data lasts as long as that would.
template <class T>
class Value {
 public:
  /// An empty handle. To use it is an error.
  Value() noexcept = default;

  /// Its variable. An access of that orders an operation, but gives its body no argument.
  [[nodiscard]] const Var& var() const noexcept { return var_; }
  operator const Var&() const noexcept { return var_; }
  explicit operator bool() const noexcept { return static_cast<bool>(var_); }
  bool operator==(const Value& other) const noexcept { return var_ == other.var_; }
  [[nodiscard]] std::string_view name() const noexcept { return var_.name(); }
  [[nodiscard]] std::uint64_t version() const noexcept { return var_.version(); }

  /// Waits for earlier writers, and returns a copy. Throws as `Engine::wait` does.
  T get() const {
    detail::ValueCopy<T> copy;
    detail::at_own_turn(reads(var_), "get", detail::Cell<T>::quick, [&] { copy.from(cell_); });
    return copy.give();
  }

  /// Waits for earlier readers and writers, and moves the data out. The value is then empty until
  /// it is overwritten. Throws as `Engine::wait` does.
  [[nodiscard]] T take() const
    requires(!std::is_void_v<T>)
  {
    std::optional<T> taken;
    detail::at_own_turn(writes(var_), "take", false, [&] {
      taken.emplace(std::move(cell_->contents()));
      cell_->data.reset();
    });
    return std::move(*taken);
  }

  /// Suspends the coroutine until earlier writers have ended, and gives a copy. A body may do so. A
  /// `Task` goes on as part of its operation, and any other coroutine in a compute operation.
  [[nodiscard]] detail::ValueAwaiter<T> operator co_await() const& noexcept { return {*this}; }
  [[nodiscard]] detail::ValueAwaiter<T> operator co_await() const&& noexcept {
    static_assert(detail::may_await_temporary<T>,
                  "plait: name the Value first, and then co_await that; this compiler destroys "
                  "temporaries in a co_await expression twice");
    return {*this};
  }

 private:
  friend struct detail::Values;
  Value(Var var, detail::Cell<T>* cell) noexcept : var_(std::move(var)), cell_(cell) {}

  Var var_;
  detail::Cell<T>* cell_ = nullptr;
};

namespace detail {

template <class T>
class ValueAwaiter : public Await {
 public:
  ValueAwaiter(const Value<T>& value) noexcept : value_(&value), cell_(Values::cell(value)) {
    copy = [](Await& await) {
      auto& self = static_cast<ValueAwaiter&>(await);
      self.result_.from(self.cell_);
    };
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> awaiting) {
    frame = awaiting;
    return suspend(*value_, Cell<T>::quick);
  }
  T await_resume() {
    if (error) std::rethrow_exception(error);
    return result_.give();
  }

 private:
  const Value<T>* value_;  // Only until it suspends.
  Cell<T>* cell_;
  ValueCopy<T> result_;
};

/// An access that gives a submitted body an argument.
template <class T, Mode access_mode>
struct ValueAccess : Access {
  explicit ValueAccess(const Value<T>& value) noexcept
      : Access(value, access_mode), cell(Values::cell(value)) {}

  Cell<T>* cell;
};

template <class T, class Combine>
struct ReducingAccess : Access {
  ReducingAccess(const Value<T>& value, Combine combiner, T start)
      : Access(value.var(), Mode::write, late),
        cell(Values::cell(value)),
        combine(std::move(combiner)),
        identity(std::move(start)) {}

  Cell<T>* cell;
  Combine combine;
  T identity;
};

template <class T>
concept Data = !std::is_void_v<T>;

}  // namespace detail

// Accesses of a `Value`. A submitted body gets the data: `const T&` if it reads, and else `T&`.
template <detail::Data T>
[[nodiscard]] auto reads(const Value<T>& value) noexcept {
  return detail::ValueAccess<T, Mode::read>(value);
}
template <detail::Data T>
[[nodiscard]] auto writes(const Value<T>& value) noexcept {
  return detail::ValueAccess<T, Mode::write>(value);
}
/// If the value is empty, the body gets a `T()`.
template <detail::Data T>
[[nodiscard]] auto overwrites(const Value<T>& value) noexcept {
  return detail::ValueAccess<T, Mode::overwrite>(value);
}
template <detail::Data T>
[[nodiscard]] auto commutes(const Value<T>& value) noexcept {
  return detail::ValueAccess<T, Mode::commute>(value);
}

/// Gives a submitted body a part of its own, which starts as `identity`, so that neighbours run at
/// once. Then, in push order, `value = combine(value, part)`, or just `combine(value, part)` if
/// that returns nothing.
template <detail::Data T, class Combine>
[[nodiscard]] auto reduces(const Value<T>& value, Combine combine,
                           std::type_identity_t<T> identity) {
  return detail::ReducingAccess<T, Combine>(value, std::move(combine), std::move(identity));
}
/// For `std::plus`, the identity is `T()`.
template <detail::Data T, class Combine>
[[nodiscard]] auto reduces(const Value<T>& value, Combine combine) {
  static_assert(
      std::is_same_v<Combine, std::plus<>> || std::is_same_v<Combine, std::plus<T>>,
      "plait: only std::plus may omit the identity; use reduces(value, combine, identity)");
  return reduces(value, std::move(combine), T());
}

}  // namespace plait

template <class T>
struct std::hash<plait::Value<T>> : std::hash<plait::Var> {};
