#pragma once

// A channel that finds out whether a cluster's ranks have diverged, and where.
//
// Calls that meet compare their marks. A call that has waited long is announced to the ranks that
// it awaits, and one that is past that push and lacks the call knows too. The rank that notices
// sends its history to the other, which finds the first push that differs and tells all. Every rank
// closes once it has made the pushes before that one, however early it hears. So those still end,
// and all calls that do not match fail with that text.

#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "channel.h"
#include "history.h"

namespace plait::detail::mpi {

class ClusterChannel final : public Channel {
 public:
  using Channel::Channel;

  [[nodiscard]] History& history() noexcept { return history_; }
  /// Where the ranks parted, once this rank has come that far, or else null. Any thread may ask.
  [[nodiscard]] const std::string* divergence() const noexcept {
    const Divergence* const known = earliest_.load(std::memory_order_acquire);
    return known != nullptr && known->push <= history_.ended() + 1 ? &known->text : nullptr;
  }
  /// Closes it, and tells the other ranks that an exception was the cause.
  void abandon() noexcept {
    abandoned_ = true;
    close();
  }

  Activity poll() noexcept override;

 private:
  void on_notice(const Notice& notice) override;
  void suspect(int peer) override;
  [[nodiscard]] Notice closing_notice() override;
  void learn(Divergence found);
  void compare_ends() const;

  History history_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<const Divergence*> earliest_ = nullptr;  // The last of `divergences_`.

  // Only the thread that polls may use this group.
  std::chrono::steady_clock::time_point announce_at_;
  std::deque<Divergence> divergences_;  // None is dropped, since other threads may be reading it.
  std::set<int> suspects_;
  std::optional<Notice> own_end_;
  std::optional<Notice> first_ranks_end_;
};

}  // namespace plait::detail::mpi
