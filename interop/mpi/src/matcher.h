#pragma once

// How ranks agree on an exchange.
//
// The ranks of an exchange form a tree: a binary one under rank 0 for a collective, and the
// receiver under the sender otherwise. Each reports to its parent when it and its children are
// ready, and the root's verdict comes back down. So failures and mismatches reach every rank, and
// transfers start everywhere in the order of their verdicts, which is all that MPI needs to match
// them. One that is not ready holds up no other. A small exchange needs no transfer: its elements
// are combined on the way up, and come down with the verdict.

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
using Tally = std::map<Series, std::uint64_t>;

/// One thread at a time may use all matchers. An exception in here, from MPI or for want of memory,
/// breaks one for good, since ranks could no longer be sure that a message meets the right receive.
class Matcher {
 public:
  /// Duplicates the host's communicator.
  explicit Matcher(Handle host);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }
  [[nodiscard]] bool broken() const noexcept { return static_cast<bool>(breakdown_); }
  /// Whether it has to be polled.
  [[nodiscard]] bool busy() const noexcept {
    return !broken() && (waiting_ != 0 || mailbox_.busy() || transfers_.busy());
  }
  [[nodiscard]] bool transferring() const noexcept { return transfers_.busy(); }
  /// Whether the engine of a pending call has no core to spare.
  [[nodiscard]] bool crowded() const noexcept;

  /// Acts on the notices that have come. Returns whether there were any.
  bool listen() noexcept;
  /// Sees a call through to its completion.
  void begin(Call call) noexcept;
  /// Sends notices and moves elements. Returns whether a transfer has ended.
  bool advance() noexcept;
  /// Tells every rank that this one will make no more calls.
  void close(const Tally& tally) noexcept;
  /// For after `close`, once all calls have ended.
  void leave() noexcept;
  /// Frees the duplicate and returns true, if every rank has left.
  [[nodiscard]] bool try_to_free() noexcept;

 private:
  /// An exchange that awaits its verdict.
  struct Meeting {
    std::optional<Call> call;
    /// This rank's, and its children's. They are combined in this order, so that sums repeat.
    std::array<Notice, 3> reports;
    int count = 0;
  };
  using Meetings = std::map<Key, Meeting>;

  /// Where a series ends, because a rank has closed.
  struct End {
    std::uint64_t number;
    int rank;
  };

  /// The ranks next to this one in a tree.
  struct Family {
    std::optional<int> parent;
    int first_child;
    int children;
  };

  [[nodiscard]] Family family(Series series) const noexcept;
  [[nodiscard]] std::int64_t total_bytes(const Signature& signature) const;
  [[nodiscard]] Notice report_on(const Call& call) const;
  void tell(int rank, const Notice& notice);
  void hear(Notice& notice);
  void gather(Meetings::iterator meeting, int place, Notice& report);
  void decide(Meetings::iterator meeting, const Notice& verdict);
  void end_series(Series series, End end);
  [[nodiscard]] Call adjourn(Meetings::iterator meeting) noexcept;

  void guarded(FunctionRef<void()> action) noexcept;
  void break_down(const std::exception_ptr& cause) noexcept;

  Handle comm_;
  int rank_;
  int size_;
  Mailbox mailbox_{comm_, rank_};
  Transfers transfers_{comm_};
  Meetings meetings_;
  std::size_t waiting_ = 0;  // Meetings that have this rank's call.
  std::map<Series, End> ends_;
  int gone_ = 0;  // Ranks.
  std::exception_ptr breakdown_;
};

}  // namespace plait::detail::mpi
