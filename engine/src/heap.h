#pragma once

#include <utility>

#include "operation.h"

namespace plait::detail {

/// Whether `a` should run before `b`: by priority, then in push order.
[[nodiscard]] inline bool runs_before(const Operation& a, const Operation& b) noexcept {
  return a.priority != b.priority ? a.priority > b.priority : a.number() < b.number();
}

/// Ready operations, first to run on top. A pairing heap, linked through the records, so that
/// making an operation ready can never fail for lack of memory.
class Heap {
 public:
  [[nodiscard]] const Operation* top() const noexcept { return top_; }

  void push(Operation& op) noexcept {
    op.next = op.child = nullptr;
    top_ = meld(top_, &op);
  }

  void absorb(Heap other) noexcept {
    if (other.top_ != nullptr) top_ = meld(top_, other.top_);
  }

  /// Returns null if it is empty.
  Operation* pop() noexcept {
    Operation* const first = top_;
    if (first == nullptr) return nullptr;
    Operation* pairs = nullptr;
    for (Operation* rest = first->child; rest != nullptr;) {
      Operation* const a = std::exchange(rest, rest->next);
      Operation* const b = rest == nullptr ? nullptr : std::exchange(rest, rest->next);
      Operation* const pair = meld(b, a);
      pair->next = std::exchange(pairs, pair);
    }
    top_ = nullptr;
    while (pairs != nullptr) top_ = meld(top_, std::exchange(pairs, pairs->next));
    return first;
  }

 private:
  /// Only `a` may be null.
  static Operation* meld(Operation* a, Operation* b) noexcept {
    if (a == nullptr) return b;
    if (runs_before(*b, *a)) std::swap(a, b);
    b->next = std::exchange(a->child, b);
    return a;
  }

  Operation* top_ = nullptr;
};

}  // namespace plait::detail
