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
  /// Throws `Error` once the channel is closed, and in a forked child.
  Ticket(Channel& channel, Verb verb, Series series, Mark mark = {});
  Ticket(Ticket&&) noexcept = default;
  ~Ticket();

  /// Whether it has yet to be submitted.
  explicit operator bool() const noexcept { return channel_ != nullptr; }
  [[nodiscard]] Call& call() noexcept { return *call_; }
  /// Leaves the call for whoever polls next.
  void submit() noexcept;
  /// Submits it as failed, for the exception that is being handled.
  void forfeit() noexcept {
    call().failure = std::current_exception();
    submit();
  }

 private:
  std::shared_ptr<Channel> channel_;
  std::list<Call>::iterator call_;  // In a node that can be handed over without allocating.
};

class Channel : public Polled,
                public std::enable_shared_from_this<Channel>,
                protected Matcher::Observer {
 public:
  /// Returns a handle whose last copy closes it. It lives on until every rank has closed and all
  /// calls have ended.
  template <class Kind>
  [[nodiscard]] static std::shared_ptr<Kind> open(Handle host, const char* caller) {
    std::shared_ptr<Kind> channel;
    start(host, caller, [&] { return channel = std::make_shared<Kind>(host); });
    return {channel.get(), [channel](Kind*) { channel->close(); }};
  }

  [[nodiscard]] static Channel& of(const plait::mpi::Communicator& handle) noexcept {
    return *handle.channel_;
  }

  explicit Channel(Handle host) : matcher_(host, *this) {}

  [[nodiscard]] int rank() const noexcept { return matcher_.rank(); }
  [[nodiscard]] int size() const noexcept { return matcher_.size(); }
  /// Throws `IndexError`.
  void require_rank(int rank, const char* caller) const;
  [[nodiscard]] bool closed() const noexcept { return closed_.load(std::memory_order_acquire); }

  void close() noexcept override;
  Activity poll() noexcept override;
  [[nodiscard]] bool saturated() const noexcept override { return matcher_.saturated(); }
  Teardown try_to_tear_down() noexcept override;

 protected:
  // Only the thread that polls may call the protected members.
  [[nodiscard]] Matcher& matcher() noexcept { return matcher_; }
  /// Polls, and listens even if no call is pending.
  Activity advance() noexcept;
  /// Whether it has told the others that it will say nothing more.
  [[nodiscard]] bool left() const noexcept { return left_; }
  /// Whether this rank has made no such call, or has one pending with another mark.
  [[nodiscard]] bool lacks(const Key& key, Mark mark);

 private:
  friend class Ticket;

  static void start(Handle host, const char* caller, FunctionRef<std::shared_ptr<Channel>()> make);
  /// Its payload is what the calls that this rank never matches fail with.
  [[nodiscard]] virtual Notice closing_notice();
  void begin_submitted() noexcept;

  // Only the thread that polls may use this group.
  Matcher matcher_;
  bool close_announced_ = false;
  bool all_begun_ = false;
  bool left_ = false;

  std::atomic<bool> requested_ = false;
  std::atomic<bool> closed_ = false;  // It is set under the lock.
  std::mutex mutex_;                  // Guards the rest.
  CallCounts counts_;                 // Constant once closed.
  std::list<Call> issued_;            // A ticket's holder may change all but its key and its mark.
  std::list<Call> submitted_;
};

}  // namespace plait::detail::mpi
