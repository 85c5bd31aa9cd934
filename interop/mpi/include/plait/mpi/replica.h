#pragma once

// What the templates of a `Cluster` hand to its compiled part. It is not part of the supported
// interface.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>

#include "plait/engine.h"
#include "plait/mpi/codec.h"

namespace plait::detail::mpi {

class Flow;
class Origins;

/// A `plait::Value` without its type.
struct Local {
  template <class T>
  [[nodiscard]] static Local of(const Value<T>& value) noexcept {
    return {value.var(), Values::cell(value)};
  }
  template <class T>
  [[nodiscard]] Value<T> as() const noexcept {
    return Values::make(var, static_cast<Cell<T>*>(cell));
  }

  Var var;
  void* cell = nullptr;
};

/// How the values of one type travel. Either the first pair of functions is set, or the second.
struct ValueType {
  std::uint64_t hash = 0;
  /// It holds an array, so what touches it must be able to wait.
  bool waits = false;
  /// A body that overwrites it could not tell the old value from a new one.
  bool flat = false;
  Local (*make_empty)(Engine& engine) = nullptr;

  std::span<std::byte> (*bytes)(void* cell) = nullptr;
  std::byte* (*resize)(void* cell, std::size_t size) = nullptr;

  void (*pack)(void* cell, Packer packer) = nullptr;
  void (*unpack)(void* cell, Unpacker unpacker) = nullptr;
};

template <class T>
T& contents(void* cell) {
  return static_cast<Cell<T>*>(cell)->contents();
}

template <Direct T>
std::span<std::byte> bytes_in([[maybe_unused]] void* cell) {
  if constexpr (std::is_void_v<T>) {
    return {};
  } else if constexpr (FlatList<T>) {
    return std::as_writable_bytes(std::span(contents<T>(cell)));
  } else {
    return std::as_writable_bytes(std::span(&contents<T>(cell), 1));
  }
}

template <Direct T>
std::byte* resize_in(void* cell, std::size_t size) {
  if constexpr (!std::is_void_v<T>) {
    std::optional<T>& data = static_cast<Cell<T>*>(cell)->data;
    if (!data) data.emplace();
    if constexpr (FlatList<T>) data->resize(size / sizeof(typename T::value_type));
  }
  const std::span<std::byte> bytes = bytes_in<T>(cell);
  if (bytes.size() != size) throw Error("the ranks disagree on the type of a value");
  return bytes.data();
}

template <class T>
ValueType describe_type() {
  ValueType type = {
      .hash = std::hash<std::string_view>()(std::source_location::current().function_name()),
      .waits = needs<T>() == Needs::waits,
      .make_empty = [](Engine& engine) { return Local::of(make_empty_value<T>(engine, {})); }};
  if constexpr (Direct<T>) {
    type.flat = !is_list<T>;
    type.bytes = bytes_in<T>;
    type.resize = resize_in<T>;
  } else if constexpr (needs<T>() != Needs::codec) {
    type.pack = [](void* cell, Packer packer) { packer.put(contents<T>(cell)); };
    type.unpack = [](void* cell, Unpacker unpacker) {
      static_cast<Cell<T>*>(cell)->data.emplace(unpacker.take<T>());
    };
  }
  return type;
}

template <class T>
const ValueType& type_of() {
  static const ValueType type = describe_type<T>();
  return type;
}

/// One rank's record of a cluster's value. Only the cluster's thread changes it.
struct Replica {
  Replica(std::shared_ptr<Flow> its_flow, const ValueType& its_type, std::uint64_t push,
          int rank) noexcept
      : flow(std::move(its_flow)), type(its_type), id(push), version(push), owner(rank) {}
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica() {
    if (slot) drop_copy();
  }

  /// Frees the copy once its readers have ended, and only then lets its slot be filled again.
  void drop_copy() noexcept;

  std::shared_ptr<Flow> flow;
  const ValueType& type;
  std::uint64_t id;       ///< The number of the push that made it.
  std::uint64_t version;  ///< The number of the push that last wrote it.
  int owner;
  /// Its copy has been fetched again, as a halo is. So a write leaves the memory for the next one.
  bool recurs = false;
  Local local;  ///< The value on its owner. Elsewhere a copy, or nothing.
  Var slot;     ///< Set while `local` is a copy.
};

/// A value that an operation names. It borrows the handle.
struct Operand {
  /// In the order in which they decide where the operation runs.
  enum Use : std::uint8_t { writes, overwrites, reads, reduces };

  const std::shared_ptr<Replica>* replica = nullptr;
  Use use = reads;
};

struct Push {
  const char* caller;
  const ValueType& result;
  std::span<const Operand> operands = {};
  std::optional<int> rank = {};
  std::source_location site = {};
};

/// What a body is pushed with, on the rank that runs it.
struct PushTarget {
  Engine& engine;
  Access joined;  ///< One more access.
  Origins& origins;
  std::uint64_t push;
};

/// Pushes the body to the engine, and returns its result.
using Run = FunctionRef<Local(const PushTarget& target)>;

[[nodiscard]] std::shared_ptr<Replica> submit(const std::shared_ptr<Flow>& flow, const Push& push,
                                              Run run);

/// Waits, and calls `use` with a cell that holds the value or, unless it is `Direct`, its `Bytes`.
/// That may be moved from if it is `spare`.
void get(const std::shared_ptr<Replica>& replica, std::source_location site,
         FunctionRef<void(void* cell, bool spare, Engine& engine)> use);

}  // namespace plait::detail::mpi
