#pragma once

// A channel that finds out whether a cluster's ranks have diverged, and where.
//
// Calls that meet compare their marks. A call that has waited long is announced to the ranks that
// it awaits, and one that is past that push and lacks the call knows too. The rank that notices
// sends its history to the other, which finds the first push that differs and tells all. Then every
// rank closes, so calls that match still end, and all others fail with that text.

#include <atomic>
#include <chrono>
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
  /// Where the ranks parted, or null. Any thread may ask.
  [[nodiscard]] const std::string* divergence() const noexcept {
    return diverged_.load(std::memory_order_acquire) ? &divergence_ : nullptr;
  }
  /// Closes it, and tells the other ranks that an exception was the cause.
  void abandon() noexcept {
    abandoned_ = true;
    close();
  }

  Activity poll() noexcept override;

 private:
  void hear(const Notice& notice) override;
  void suspect(int peer) override;
  [[nodiscard]] Notice farewell() override;
  void diverge(const std::string& where);
  void compare_ends() const;

  History history_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> diverged_ = false;
  std::string divergence_;  // Constant once `diverged_`.

  // Those who poll have these to themselves.
  std::chrono::steady_clock::time_point announce_at_;
  std::set<int> suspects_;
  std::optional<Notice> own_end_;
  std::optional<Notice> first_ranks_end_;
};

}  // namespace plait::detail::mpi
