#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <ranges>
#include <source_location>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/mpi/replica.h"

namespace plait::detail::mpi {
struct Handles;
}

namespace plait::mpi {

/// A shared handle to a `T` that lives on one rank of a `Cluster`. Every rank has a handle, and may
/// drop it at any time and on any thread.
template <class T>
class Value {
 public:
  /// An empty handle. To use it is an error.
  Value() noexcept = default;

  explicit operator bool() const noexcept { return replica_ != nullptr; }
  bool operator==(const Value&) const = default;
  /// The rank where it lives, or -1 for an empty handle.
  [[nodiscard]] int owner() const noexcept { return replica_ ? replica_->owner : -1; }

  /// Every rank calls it, on the cluster's thread. It waits for them and for earlier writers, and
  /// returns a copy. On every rank, it throws `OpError` if the value has failed, or if a rank has
  /// diverged or left.
  T get(std::source_location site = std::source_location::current()) const {
    using detail::mpi::contents;
    if constexpr (std::is_void_v<T>) {
      detail::mpi::get(replica_, site, [](void*, bool, Engine&) {});
    } else {
      std::optional<T> copy;
      detail::mpi::get(replica_, site, [&](void* cell, bool spare, Engine& engine) {
        if constexpr (!detail::mpi::Direct<T>) {
          copy.emplace(
              detail::mpi::Unpacker(contents<detail::mpi::Bytes>(cell), &engine).take<T>());
        } else if (spare) {
          copy.emplace(std::move(contents<T>(cell)));
        } else {
          copy.emplace(contents<T>(cell));
        }
      });
      return std::move(*copy);
    }
  }

 private:
  friend struct detail::mpi::Handles;
  explicit Value(std::shared_ptr<detail::mpi::Replica> replica) noexcept
      : replica_(std::move(replica)) {
    static_assert(
        detail::mpi::needs<T>() != detail::mpi::Needs::codec,
        "plait: this type cannot travel between ranks; if it points to data, use one that owns it, "
        "such as std::string; or else specialise plait::mpi::Codec for it, with pack and unpack");
  }

  std::shared_ptr<detail::mpi::Replica> replica_;
};

}  // namespace plait::mpi

namespace plait::detail::mpi {

/// The private parts of a `Value`, for the templates that make and use one.
struct Handles {
  template <class T>
  static plait::mpi::Value<T> make(std::shared_ptr<Replica> replica) noexcept {
    return plait::mpi::Value<T>(std::move(replica));
  }
  template <class T>
  static const std::shared_ptr<Replica>& replica(const plait::mpi::Value<T>& value) noexcept {
    return value.replica_;
  }
};

/// Makes the engine's access to a local value, or to a range of them.
template <Operand::Use how>
struct PlainAccess {
  static constexpr Operand::Use use = how;
  auto operator()(const auto& local) const {
    if constexpr (use == Operand::reads) {
      return plait::reads(local);
    } else if constexpr (use == Operand::writes) {
      return plait::writes(local);
    } else {
      return plait::overwrites(local);
    }
  }
};

template <class Combine, class... Identity>
struct Reducing {
  static constexpr Operand::Use use = Operand::reduces;
  auto operator()(const auto& local) const {
    return std::apply([&](const auto&... each) { return plait::reduces(local, each...); },
                      arguments);
  }

  std::tuple<Combine, Identity...> arguments;
};

/// An access to a cluster's value. It borrows the handle until `submit` returns.
template <class T, class How>
struct Named {
  using Type = T;
  static constexpr bool is_range = false;

  void list(const auto& add) const { add(Operand{replica, How::use}); }
  /// On the rank that runs the operation.
  [[nodiscard]] Value<T> local() const noexcept { return (*replica)->local.template as<T>(); }

  const std::shared_ptr<Replica>* replica;
  [[no_unique_address]] How how;
};

template <class T, class How>
struct NamedRange {
  using Type = T;
  static constexpr bool is_range = true;

  void list(const auto& add) const {
    for (const std::shared_ptr<Replica>& replica : replicas) add(Operand{&replica, How::use});
  }
  [[nodiscard]] std::vector<Value<T>> local() const {
    std::vector<Value<T>> values;
    values.reserve(replicas.size());
    for (const std::shared_ptr<Replica>& replica : replicas)
      values.push_back(replica->local.as<T>());
    return values;
  }

  std::vector<std::shared_ptr<Replica>> replicas;
  [[no_unique_address]] How how;
};

template <class T>
T data_type(const plait::mpi::Value<T>&);

template <class T, class How>
Named<T, How> name(const plait::mpi::Value<T>& value, How how) {
  return {&Handles::replica(value), std::move(how)};
}

template <std::ranges::input_range Range, class How,
          class T = decltype(data_type(std::declval<std::ranges::range_reference_t<Range>>()))>
NamedRange<T, How> name(Range& values, How how) {
  NamedRange<T, How> named = {{}, std::move(how)};
  for (const plait::mpi::Value<T>& value : values)
    named.replicas.push_back(Handles::replica(value));
  return named;
}

/// One of a cluster's values, or a range of them.
template <class Values>
concept Nameable = requires(Values& values) { mpi::name(values, PlainAccess<Operand::reads>()); };

template <Operand::Use use>
auto name_for(auto& values) {
  return mpi::name(values, PlainAccess<use>());
}

}  // namespace plait::detail::mpi

namespace plait {

// Accesses to a cluster's values, or to ranges of them. Only `Cluster::submit` takes these.
template <detail::mpi::Nameable Values>
[[nodiscard]] auto reads(Values&& values) {
  return detail::mpi::name_for<detail::mpi::Operand::reads>(values);
}
template <detail::mpi::Nameable Values>
[[nodiscard]] auto writes(Values&& values) {
  return detail::mpi::name_for<detail::mpi::Operand::writes>(values);
}
template <detail::mpi::Nameable Values>
[[nodiscard]] auto overwrites(Values&& values) {
  return detail::mpi::name_for<detail::mpi::Operand::overwrites>(values);
}
/// On a cluster, operations that commute run in push order, so that the result is the same on any
/// number of ranks.
template <detail::mpi::Nameable Values>
[[nodiscard]] auto commutes(Values&& values) {
  return detail::mpi::name_for<detail::mpi::Operand::writes>(values);
}
template <detail::mpi::Nameable Values, class Combine, class... Identity>
[[nodiscard]] auto reduces(Values&& values, Combine combine, Identity... identity) {
  using How = detail::mpi::Reducing<Combine, Identity...>;
  return detail::mpi::name(values, How{{std::move(combine), std::move(identity)...}});
}

}  // namespace plait
