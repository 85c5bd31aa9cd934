#pragma once

// How ranks agree on an exchange.
//
// The ranks of an exchange form a tree: a binary one under rank 0 for a collective, and the
// receiver under the sender otherwise. Each reports to its parent when it and its children are
// ready, and the root's decision comes back down. So failures and mismatches reach every rank, and
// transfers start everywhere in the order of their decisions, which is all that MPI needs to match
// them. One that is not ready holds up no other. A small exchange needs no transfer: its elements
// are combined on the way up, and come down with the decision.

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <string>

#include "call.h"
#include "mailbox.h"
#include "transfers.h"

namespace plait::detail::mpi {

/// How many calls this rank has made in each series.
using CallCounts = std::map<Series, std::uint64_t>;

/// One thread at a time may use all matchers. An exception in here, from MPI or for want of memory,
/// breaks one for good, since ranks could no longer be sure that a message meets the right receive.
class Matcher {
 public:
  /// What a cluster adds to the protocol. It is called by whoever polls, and may call back.
  class Observer {
   public:
    /// For a notice that closes a series, and for those that only a cluster sends.
    virtual void on_notice(const Notice& /*notice*/) {}
    /// A cluster's call has met one of `peer` that differs. Both wait for `fail_divergent`.
    virtual void suspect(int /*peer*/) {}

   protected:
    ~Observer() = default;
  };

  /// Duplicates the host's communicator.
  Matcher(Handle host, Observer& observer);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }
  [[nodiscard]] bool broken() const noexcept { return static_cast<bool>(breakdown_); }
  /// Whether it has to be polled.
  [[nodiscard]] bool busy() const noexcept {
    return !broken() && (waiting_ != 0 || mailbox_.busy() || transfers_.busy());
  }
  [[nodiscard]] bool transferring() const noexcept { return transfers_.busy(); }
  /// Whether the engine of a pending call has no core to spare.
  [[nodiscard]] bool saturated() const noexcept;

  /// Acts on the notices that have come. Returns whether there were any.
  bool listen() noexcept;
  /// Sees a call through to its completion.
  void begin(Call call) noexcept;
  /// Sends notices and moves elements. Returns whether a transfer has ended.
  bool advance() noexcept;
  /// Tells every rank that this one will make no more calls, in copies of the `closing_notice`.
  void close(const CallCounts& counts, FunctionRef<Notice()> closing_notice) noexcept;
  /// For after `close`, once all calls have ended.
  void leave() noexcept;
  /// Frees the duplicate and returns true, if every rank has left.
  [[nodiscard]] bool try_to_free() noexcept;

  /// Queues a notice, whose key is as this rank sees it.
  void tell(int rank, const Notice& notice);
  /// This rank's call, if it awaits its decision.
  [[nodiscard]] const Call* find(const Key& key) const noexcept;
  /// Announces the oldest call of each series to its neighbours, if it was the oldest last time
  /// too.
  void announce_waits() noexcept;
  /// From now on, a cluster's calls that differ fail with this text.
  void fail_divergent(const std::string& text);

 private:
  /// An exchange that awaits its decision.
  struct Rendezvous {
    std::optional<Call> call;
    /// This rank's, and its children's. They are combined in this order, so that sums repeat.
    std::array<Notice, 3> reports;
    int count = 0;
    bool held = false;  ///< Its reports differ, and it awaits `fail_divergent`.
    bool aged = false;  ///< `announce_waits` has seen it before.
  };
  using Undecided = std::map<Key, Rendezvous>;

  /// Where a series ends, because a rank has closed.
  struct End {
    std::uint64_t number;
    std::string why;
  };

  /// The ranks next to this one in a tree.
  struct Neighbours {
    std::optional<int> parent;
    int first_child;
    int children;
  };

  [[nodiscard]] Neighbours neighbours(Series series) const noexcept;
  [[nodiscard]] std::int64_t total_bytes(const Signature& signature) const;
  [[nodiscard]] Notice report_on(const Call& call) const;
  void on_notice(Notice& notice);
  void gather(Undecided::iterator rendezvous, int place, Notice& report);
  void conclude(Undecided::iterator rendezvous);
  void decide(Undecided::iterator rendezvous, const Notice& decision);
  void end_series(Series series, const End& end);
  [[nodiscard]] Call take_call(Undecided::iterator rendezvous) noexcept;

  void guarded(FunctionRef<void()> action) noexcept;
  void break_down(const std::exception_ptr& cause) noexcept;

  Observer& observer_;
  Handle comm_;
  int rank_;
  int size_;
  Mailbox mailbox_{comm_, rank_};
  Transfers transfers_{comm_};
  Undecided undecided_;
  std::size_t waiting_ = 0;  // Entries of `undecided_` that have this rank's call.
  std::map<Series, End> ends_;
  int gone_ = 0;  // How many ranks have left.
  std::string divergence_;
  std::exception_ptr breakdown_;
};

}  // namespace plait::detail::mpi
