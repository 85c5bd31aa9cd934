#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "heap.h"
#include "operation.h"
#include "plait/engine/detail/recycler.h"
#include "short_list.h"

namespace plait::detail {

struct Failure;

/// What a `Var` points to. Operations do not count references to it: when its last handle goes, its
/// release is ordered after them, as a write would be.
struct Variable {
  static void* operator new(std::size_t) { return Recycler<sizeof(Variable)>::take(); }
  static void operator delete(void* memory) { Recycler<sizeof(Variable)>::give(memory); }

  /// What a write would come after. Those in `since` come after `writer` themselves.
  [[nodiscard]] std::span<const Ref> latest() const noexcept {
    return since.empty() ? std::span(&writer, 1) : std::span<const Ref>(since);
  }

  Core* core = nullptr;  ///< Its keeper counts this variable.
  Atomic<std::uint64_t> version = 0;

  // Guarded by the order lock.
  Ref writer = {};
  ShortList<Ref, 2> since;  ///< The readers since `writer`, or those that commute; never both.
  bool commuting = false;   ///< Which of the two.
  std::uint32_t place = 0;  ///< Where it stands in the list of the push `mark`.
  std::uint64_t mark = 0;

  Atomic<std::uint32_t> handles = 1;
  /// One for all the handles, one for a pending release, and one for each abandoned operation.
  Atomic<std::uint32_t> owners = 1;

  /// Written under the failures' lock. An operation that names the variable may read it without.
  std::shared_ptr<Failure> failure;

  // Guarded by the turns' lock.
  Operation* holder = nullptr;  ///< The commuting operation whose turn it is.
  Heap contenders;

  Variable* next_orphan = nullptr;
  std::unique_ptr<Resource> resource;
  std::string name;
};

}  // namespace plait::detail
