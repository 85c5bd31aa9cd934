#pragma once

// The running hash of a cluster's pushes, and where the latest were made.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "call.h"

namespace plait::detail::mpi {

/// Where two ranks parted.
struct Divergence {
  std::uint64_t push;  ///< The first that differs, or 0 if it is older than the history.
  std::string text;
};

/// The cluster's thread adds to it, and any thread may read it meanwhile. Pushes count from 1.
class History {
 public:
  /// Starts the next push, which `word` describes.
  Mark begin(std::uint64_t word, std::source_location site) noexcept {
    const std::uint64_t push = begun_.load(std::memory_order_relaxed) + 1;
    hash_ = mixed(mixed(hash_, word), (std::uint64_t{site.line()} << 32U) | site.column());
    // Whoever sees the new entry also sees `reused_`, and so knows that the old one is gone.
    reused_.store(push, std::memory_order_relaxed);
    Entry& entry = entries_[push % capacity];
    entry.hash.store(hash_, std::memory_order_release);
    entry.site.store(site, std::memory_order_release);
    begun_.store(push, std::memory_order_release);
    return {push, hash_};
  }
  /// The push has made all its calls.
  void end() noexcept {
    ended_.store(begun_.load(std::memory_order_relaxed), std::memory_order_release);
  }
  [[nodiscard]] std::uint64_t ended() const noexcept {
    return ended_.load(std::memory_order_acquire);
  }

  /// `last` and `last_place` are for a history that has stopped growing.
  [[nodiscard]] Mark last() const noexcept;
  [[nodiscard]] std::string last_place() const;

  /// The pushes that it still knows, for another rank's `compare`.
  [[nodiscard]] std::string excerpt() const;
  /// Says where two ranks parted, given that they did.
  [[nodiscard]] static Divergence compare(int rank, std::string_view excerpt, int other_rank,
                                          std::string_view other_excerpt);

 private:
  /// A rank is seldom further ahead than the engine's default `max_pending`.
  static constexpr std::size_t capacity = 1 << 16;

  struct Entry {
    std::atomic<std::uint64_t> hash = 0;
    std::atomic<std::source_location> site;
  };

  std::uint64_t hash_ = 0;
  std::atomic<std::uint64_t> reused_ = 0;
  std::atomic<std::uint64_t> begun_ = 0;
  std::atomic<std::uint64_t> ended_ = 0;
  std::vector<Entry> entries_ = std::vector<Entry>(capacity);
};

}  // namespace plait::detail::mpi
