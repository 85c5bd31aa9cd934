#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "heap.h"
#include "operation.h"
#include "spin.h"

namespace plait::detail {

/// Where a thread takes its work.
struct Cursor {
  unsigned device = 0;
  std::uint64_t position = 0;  ///< In the ring, unless another thread has taken from it since.
  /// How many more times it may run into another thread, or park an operation. Then it takes
  /// nothing.
  std::int64_t patience = INT64_MAX;
};

/// One device's compute work: a ring of fresh operations, in push order and not yet examined, and a
/// heap of those that became ready after parking or have a priority.
///
/// `add_ready` and `has_work` are sequentially consistent, as is the crew's flag that asks for a
/// worker. So a worker that leaves sees the work, or the thread that added it sees the flag. For
/// `add_fresh`, taking the order lock does the same.
class Queue {
 public:
  /// Needs the order lock. Returns false if the ring is full.
  [[nodiscard]] bool add_fresh(Operation& op) noexcept {
    const std::uint64_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - head_seen_ == slots) {
      head_seen_ = head_.load(std::memory_order_acquire);  // The slot has been read.
      if (tail - head_seen_ == slots) return false;
    }
    ring_[tail % slots].store(&op, std::memory_order_relaxed);
    tail_.store(tail + 1, std::memory_order_release);
    prefetch_to_write(&ring_[(tail + 32) % slots]);
    return true;
  }

  /// Unless it may `look`, it takes only what an earlier call has seen.
  [[nodiscard]] Operation* take_fresh(Cursor& cursor, bool look = true) noexcept {
    for (std::uint64_t head = head_.load(std::memory_order_relaxed);;) {
      // Takers share a copy of the tail, and so leave its line with the pusher for a whole batch.
      std::uint64_t tail = tail_seen_.load(std::memory_order_acquire);
      if (head >= tail) {
        if (!look) return nullptr;
        tail = tail_.load(std::memory_order_acquire);
        if (head >= tail) return nullptr;
        tail_seen_.store(tail, std::memory_order_release);
        for (std::uint64_t i = head; i < std::min(tail, head + 4 * lookahead); i += 8)
          __builtin_prefetch(&ring_[i % slots]);
        for (std::uint64_t i = head; i < std::min(tail, head + lookahead); ++i) prefetch(i);
      }
      Operation* const op = ring_[head % slots].load(std::memory_order_relaxed);
      if (head_.compare_exchange_weak(head, head + 1, std::memory_order_release,
                                      std::memory_order_relaxed)) {
        if (std::exchange(cursor.position, head + 1) != head) --cursor.patience;
        if (head + lookahead < tail) prefetch(head + lookahead);
        if (head + 4 * lookahead < tail) __builtin_prefetch(&ring_[(head + 4 * lookahead) % slots]);
        return op;
      }
    }
  }

  void add_ready(Heap ready) noexcept {
    const std::lock_guard lock(heap_lock_);
    heap_.absorb(ready);
    note_top();
  }

  [[nodiscard]] Operation* take_ready() noexcept {
    if (top_.load(std::memory_order_relaxed) == Top::none) return nullptr;
    const std::lock_guard lock(heap_lock_);
    Operation* const op = heap_.pop();
    note_top();
    return op;
  }

  /// Whether a ready operation should run before the fresh ones.
  [[nodiscard]] bool ready_first() const noexcept {
    return top_.load(std::memory_order_relaxed) == Top::first;
  }
  [[nodiscard]] bool has_work() const noexcept {
    return top_.load() != Top::none || head_.load() < tail_.load();
  }

  [[nodiscard]] std::uint64_t taken() const noexcept {
    return head_.load(std::memory_order_relaxed);
  }

  /// Must be the last use of the operation's record, since records are freed when none is pending.
  void count_finished() noexcept { finished_.fetch_add(1, std::memory_order_release); }
  [[nodiscard]] std::uint64_t finished() const noexcept {
    return finished_.load(std::memory_order_acquire);
  }

  /// Forgets all work, whatever other threads were doing to it. For the child of a `fork`.
  void reset() noexcept {
    head_ = tail_seen_ = head_seen_ = tail_;
    heap_ = {};
    top_ = Top::none;
    heap_lock_.unlock();
  }

 private:
  static constexpr std::uint64_t slots = 4096, lookahead = 12;
  enum class Top : std::uint8_t { none, last, first };

  void prefetch(std::uint64_t position) const noexcept {
    if (Operation* op = ring_[position % slots].load(std::memory_order_relaxed)) op->prefetch();
  }

  void note_top() noexcept {
    const Operation* op = heap_.top();
    const Top top = op == nullptr ? Top::none : op->priority < 0 ? Top::last : Top::first;
    if (top_.load(std::memory_order_relaxed) != top) top_.store(top);
  }

  alignas(apart) Atomic<std::uint64_t> tail_ = 0;
  std::uint64_t head_seen_ = 0;
  alignas(apart) Atomic<std::uint64_t> head_ = 0;
  Atomic<std::uint64_t> tail_seen_ = 0;
  Atomic<std::uint64_t> finished_ = 0;
  alignas(apart) Atomic<Top> top_ = Top::none;
  SpinLock heap_lock_;
  Heap heap_;
  alignas(apart) std::array<Atomic<Operation*>, slots> ring_{};
};

/// A set of devices, a bit for each.
using DeviceSet = std::uint64_t;
inline constexpr DeviceSet all_devices = ~DeviceSet{0};

/// The queues of the devices that have been used.
class Queues {
 public:
  Queues() { require(0); }

  /// Needs the order lock.
  void require(unsigned device) {
    if (queues_[device] != nullptr) [[likely]]
      return;
    queues_[device] = std::make_unique<Queue>();
    used_.fetch_or(DeviceSet{1} << device);
  }

  [[nodiscard]] Queue& operator[](unsigned device) const noexcept { return *queues_[device]; }

  /// Calls `test(device)` on the used devices of `set`, going round from `first`, until it is true.
  template <class Test>
  bool any(DeviceSet set, unsigned first, const Test& test) const {
    for (set = std::rotr(set & used_.load(), static_cast<int>(first)); set != 0; set &= set - 1) {
      if (test((first + static_cast<unsigned>(std::countr_zero(set))) % Device::max_cpus))
        return true;
    }
    return false;
  }

  [[nodiscard]] bool only_first_used() const noexcept { return used_.load() == 1; }
  [[nodiscard]] std::uint64_t taken() const noexcept { return total(&Queue::taken); }
  [[nodiscard]] std::uint64_t finished() const noexcept { return total(&Queue::finished); }

 private:
  std::uint64_t total(auto count) const noexcept {
    std::uint64_t sum = 0;
    any(all_devices, 0, [&](unsigned device) {
      sum += (*queues_[device].*count)();
      return false;
    });
    return sum;
  }

  Atomic<DeviceSet> used_ = 0;
  std::array<std::unique_ptr<Queue>, Device::max_cpus> queues_;
};

}  // namespace plait::detail
