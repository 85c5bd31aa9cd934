#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "operation.h"

namespace plait::detail {

/// An engine's operation records. Every member needs the order lock.
///
/// There is no free list for workers to write to. A hand goes round the records and takes the next
/// vacant one. It turns back as soon as a third of those behind it must be vacant, so the records
/// in use stay in cache, and it can prefetch them.
class Records {
 public:
  Records() = default;
  Records(const Records&) = delete;
  Records& operator=(const Records&) = delete;
  ~Records() {
    for (const auto& slab : slabs_) {
      for (Operation& op : *slab) op.clear(pool_);
    }
  }

  /// Returns a `reserved` record with empty lists. `pending()` counts the pending operations.
  template <class Pending>
  [[nodiscard]] Operation& take(const Pending& pending) {
    for (bool turned = false;;) {
      if (hand_ == end_) [[unlikely]] {
        const bool turn = !turned && next_slab_ * slab_size >= pending() * 3 / 2 + slack;
        turned = turned || turn;
        enter(turn ? 0 : next_slab_);
      }
      Operation& op = *hand_++;
      if (end_ - hand_ > lookahead) hand_[lookahead].prefetch();
      if (op.state.load(std::memory_order_acquire) != Operation::vacant) continue;
      op.state.store(Operation::reserved, std::memory_order_release);
      op.seq = 0;
      op.clear(pool_);
      return op;
    }
  }

  /// Whether the record of `ref` still describes it. It reads no line that workers write.
  [[nodiscard]] bool current(Ref ref) const noexcept {
    return ref.seq >= floor_ && ref.op->seq == ref.seq;
  }
  /// References below it may point into freed slabs.
  [[nodiscard]] std::uint64_t floor() const noexcept { return floor_; }
  [[nodiscard]] bool pending(Ref ref) const noexcept {
    return current(ref) && ref.op->number() == ref.seq;
  }

  template <class Visit>
  void for_each_pending(const Visit& visit) const {
    for (const auto& slab : slabs_) {
      for (Operation& op : *slab) {
        if (op.pending()) visit(op);
      }
    }
  }

  [[nodiscard]] std::vector<Ref> all_pending() const {
    std::vector<Ref> found;
    for_each_pending([&](Operation& op) { found.push_back({&op, op.seq}); });
    return found;
  }

  /// Frees what a burst has left. No operation below `next_seq` may be pending or waited for.
  void trim(std::uint64_t next_seq) noexcept {
    for (; slabs_.size() > slabs_kept; slabs_.pop_back()) {
      for (Operation& op : *slabs_.back()) {
        if (op.state.load(std::memory_order_acquire) != Operation::vacant) return;
        op.clear(pool_);
      }
      floor_ = next_seq;
      hand_ = end_ = nullptr;
      next_slab_ = 0;
    }
  }

  /// Where lists spill to.
  [[nodiscard]] Pool& pool() noexcept { return pool_; }

 private:
  static constexpr std::size_t slab_size = 256, slack = 384, slabs_kept = 12;
  static constexpr std::ptrdiff_t lookahead = 16;
  using Slab = std::array<Operation, slab_size>;

  [[gnu::noinline]] void enter(std::size_t slab) {
    if (slab == slabs_.size()) slabs_.push_back(std::make_unique<Slab>());
    hand_ = slabs_[slab]->data();
    end_ = hand_ + slab_size;
    next_slab_ = slab + 1;
    for (std::ptrdiff_t i = 0; i <= lookahead; ++i) hand_[i].prefetch();
  }

  Operation* hand_ = nullptr;
  Operation* end_ = nullptr;
  std::uint64_t floor_ = 1;
  std::size_t next_slab_ = 0;
  std::vector<std::unique_ptr<Slab>> slabs_;
  Pool pool_;
};

}  // namespace plait::detail
