#pragma once

// What the handles of a communicator share, and how calls reach its matcher.

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>

#include "call.h"
#include "matcher.h"
#include "progress.h"

namespace plait::detail::mpi {

class Channel;

/// A call's place in its series. Other ranks count on it, so dropping it submits the call as
/// failed.
class Ticket {
 public:
  /// Throws `Error` after `MPI_Finalize`, and in a forked child.
  Ticket(Channel& channel, Verb verb, Series series);
  Ticket(Ticket&&) noexcept = default;
  ~Ticket();

  /// Whether it has yet to be submitted.
  explicit operator bool() const noexcept { return channel_ != nullptr; }
  [[nodiscard]] Call& call() noexcept { return call_.front(); }
  /// Leaves the call for whoever polls next.
  void submit() noexcept;
  /// Submits it as failed, for the exception that is being handled.
  void forfeit() noexcept {
    call().failure = std::current_exception();
    submit();
  }

 private:
  std::shared_ptr<Channel> channel_;
  std::list<Call> call_;  // Just one, in a node that can be handed over without allocating.
};

class Channel final : public Polled, public std::enable_shared_from_this<Channel> {
 public:
  /// Returns a handle whose last copy closes it. It lives on until every rank has closed and all
  /// calls have ended.
  [[nodiscard]] static std::shared_ptr<Channel> open(Handle host);

  [[nodiscard]] static Channel& of(const plait::mpi::Communicator& handle) noexcept {
    return *handle.channel_;
  }

  explicit Channel(Handle host) : matcher_(host) {}

  [[nodiscard]] int rank() const noexcept { return matcher_.rank(); }
  [[nodiscard]] int size() const noexcept { return matcher_.size(); }

  void close() noexcept override;
  Activity poll() noexcept override;
  [[nodiscard]] bool crowded() const noexcept override { return matcher_.crowded(); }
  Fate try_to_end() noexcept override;

 private:
  friend class Ticket;

  void take_news() noexcept;

  // Those who poll have these to themselves.
  Matcher matcher_;
  bool said_closed_ = false;
  bool all_begun_ = false;
  bool left_ = false;

  std::atomic<bool> news_ = false;
  std::mutex mutex_;  // Guards the rest.
  Tally tally_;       // Constant once closed.
  std::size_t tickets_ = 0;
  std::list<Call> submitted_;
  bool closed_ = false;
};

}  // namespace plait::detail::mpi
