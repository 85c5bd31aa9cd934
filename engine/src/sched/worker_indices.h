#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>
#include <vector>

#include "base/tsan.h"

namespace plait::detail {

/// The values of `Context::worker`. A thread takes one only when a body asks.
class WorkerIndices {
 public:
  explicit WorkerIndices(std::size_t count) : entries_(count) {}

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }

  /// A thread mostly gets its last index again, and so writes no cache line of another's.
  [[nodiscard]] std::optional<std::size_t> take() noexcept {
    static constinit thread_local std::size_t last = 0;
    if (last < entries_.size() && entries_[last].try_take()) return last;
    const auto found = std::ranges::find_if(entries_, &Entry::try_take);
    if (found == entries_.end()) return std::nullopt;
    last = static_cast<std::size_t>(found - entries_.begin());
    return last;
  }
  /// Releases what the thread has written to the scratch space of that index.
  void give_back(std::size_t index) noexcept {
    tsan::release(&entries_[index]);
    entries_[index].taken.store(false, std::memory_order_release);
  }

 private:
  struct alignas(64) Entry {
    bool try_take() noexcept {
      if (taken.exchange(true, std::memory_order_acquire)) return false;
      tsan::acquire(this);
      return true;
    }
    std::atomic<bool> taken = false;
  };
  std::vector<Entry> entries_;
};

}  // namespace plait::detail
