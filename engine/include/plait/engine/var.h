#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace plait {

template <class T>
class Value;

namespace detail {
struct Variable;
struct Internals;

/// What an access says beside its mode, in the bits above that.
enum AccessFlag : std::uint8_t {
  spared = 4,  ///< See `if_run`.
  late = 8,    ///< Its body does not need the variable; only the combining of its part does.
};

/// What a variable stands for. It is destroyed after the last handle and the last operation.
struct Resource {
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;
  /// Called once, just before destruction. What it throws is reported as a failure.
  virtual void release() {}
};
}  // namespace detail

/// A shared handle to a variable: a token that operations name in order to be ordered. Like a
/// `std::shared_ptr`, its copies may be used and dropped on any thread, and may outlive the engine.
class Var {
 public:
  /// An empty handle. Naming it in an operation is an error.
  Var() noexcept = default;
  Var(const Var& other) noexcept;
  Var(Var&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Var& operator=(Var other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Var() {
    if (state_ != nullptr) drop();
  }

  explicit operator bool() const noexcept { return state_ != nullptr; }
  bool operator==(const Var&) const = default;

  /// The name that it was made with.
  [[nodiscard]] std::string_view name() const noexcept;
  /// How many operations, leases and graph runs that may modify it have been pushed, and how many
  /// array operators have written it in a body. Never waits.
  [[nodiscard]] std::uint64_t version() const noexcept;

 private:
  friend struct detail::Internals;
  friend class Access;
  friend struct std::hash<Var>;
  void drop() noexcept;

  detail::Variable* state_ = nullptr;
};

/// How an operation uses a variable.
enum class Mode : std::uint8_t { read, write, overwrite, commute };

/// One entry of an access list. It borrows its variable until `push` returns.
class Access {
 public:
  Access() noexcept = default;
  Access(const Var& var, Mode mode) noexcept : var_(var.state_), mode_(mode) {}
  template <class T>
  Access(const Value<T>& value, Mode mode) noexcept : Access(value.var(), mode) {}
  /// A buffer or an array has rules of its own, which `writes` and the like apply.
  template <class Handle>
  Access(const Handle& handle, Mode mode) = delete;

  [[nodiscard]] Mode mode() const noexcept { return mode_; }

 protected:
  Access(const Var& var, Mode mode, detail::AccessFlag flag) noexcept
      : var_(var.state_), mode_(mode), flags_(flag) {}

 private:
  friend struct detail::Internals;
  template <std::derived_from<Access> A>
  friend A if_run(A access);

  detail::Variable* var_ = nullptr;
  Mode mode_ = Mode::read;
  std::uint8_t flags_ = 0;
  // If the variable is a part of another, which further parts it means.
  std::uint16_t extent_high_ = 0;
  std::uint32_t extent_low_ = 0;
};

namespace detail {
/// A handle that may mean only some of its variable, as a view of a tiled array does.
template <class Handle>
concept View = requires(const Handle& handle) {
  { access_of(handle, Mode::read) } -> std::same_as<Access>;
};
}  // namespace detail

/// Runs after earlier writers. Skipped, and fails too, if the variable has failed.
[[nodiscard]] inline Access reads(const Var& var) noexcept { return {var, Mode::read}; }
/// Reads and modifies: runs after earlier readers and writers. Skipped if the variable has failed.
[[nodiscard]] inline Access writes(const Var& var) noexcept { return {var, Mode::write}; }
/// Writes without using the old value. So it runs on a failed variable, and success heals that.
[[nodiscard]] inline Access overwrites(const Var& var) noexcept { return {var, Mode::overwrite}; }
/// Reads and modifies. Neighbours that also commute run one at a time, in any order.
[[nodiscard]] inline Access commutes(const Var& var) noexcept { return {var, Mode::commute}; }

/// Marks an access so that the operation fails the variable only if its body has run. An operation
/// that is cancelled, or skipped for another input, leaves the variable as it was.
template <std::derived_from<Access> A>
[[nodiscard]] A if_run(A access) {
  static_cast<Access&>(access).flags_ |= detail::spared;
  return access;
}

namespace detail {
/// One entry of a braced list that has a range of accesses in it.
struct AccessGroup {
  AccessGroup(const Access& one) noexcept : accesses(&one, 1) {}
  template <std::convertible_to<std::span<const Access>> Range>
  AccessGroup(const Range& many) : accesses(many) {}

  std::span<const Access> accesses;
};

[[nodiscard]] std::span<const Access> flatten(std::initializer_list<AccessGroup> groups,
                                              std::vector<Access>& storage);
}  // namespace detail

/// The parameter type of access lists: a braced list, or anything that converts to a span.
class AccessList : public std::span<const Access> {
 public:
  AccessList(std::initializer_list<Access> list) noexcept : span(list.begin(), list.size()) {}
  template <std::convertible_to<std::span<const Access>> Range>
  AccessList(const Range& range) : span(range) {}
  /// A braced list with ranges in it. `storage` is a temporary, so it lasts until the call that
  /// takes the list has returned.
  template <class Storage = std::vector<Access>>
  AccessList(std::initializer_list<detail::AccessGroup> groups, Storage&& storage = {})
      : span(detail::flatten(groups, storage)) {}
};

}  // namespace plait

template <>
struct std::hash<plait::Var> {
  std::size_t operator()(const plait::Var& var) const noexcept {
    return std::hash<const void*>()(var.state_);
  }
};
