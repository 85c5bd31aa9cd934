#pragma once

// Which of one rank's values another rank has a copy of. Both ranks keep this record, and change
// it only by the pushes, so they agree on every transfer without a message.

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

#include "plait/mpi/replica.h"

namespace plait::detail::mpi {

class Copies {
 public:
  struct Slot {
    std::uint64_t id = 0;
    std::uint64_t version = 0;  ///< 0 until the first copy of this value.
    std::uint64_t used_at = 0;
    // Only the rank that has the copy sets the rest. A receive overwrites `turn`, and so comes
    // after the readers of the slot's last copy. That keeps a sender from piling up copies.
    Var turn;
    std::weak_ptr<Replica> holder;
  };

  /// The slot of a value. If it has none, it takes over the least recently used of `most`, unless
  /// `push` needs them all.
  Slot& use(std::uint64_t id, std::uint64_t push, std::size_t most) {
    auto found = index_.find(id);
    if (found == index_.end()) {
      if (slots_.size() < most || slots_.front().used_at == push) slots_.emplace_front();
      Slot& taken = slots_.front();
      index_.erase(std::exchange(taken.id, id));
      taken.version = 0;
      if (const auto holder = std::exchange(taken.holder, {}).lock()) holder->drop_copy();
      found = index_.emplace(id, slots_.begin()).first;
    }
    slots_.splice(slots_.end(), slots_, found->second);
    slots_.back().used_at = push;
    return slots_.back();
  }

 private:
  std::list<Slot> slots_;  // The least recently used is first.
  std::unordered_map<std::uint64_t, std::list<Slot>::iterator> index_;
};

}  // namespace plait::detail::mpi
