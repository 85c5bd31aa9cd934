#pragma once

// How ranks agree on an exchange before any element moves.
//
// The ranks of an exchange form a tree: a binary one under rank 0 for a collective, and the
// receiver under the sender otherwise. Each reports to its parent when it and its children are
// ready, and the root's verdict comes back down. So failures and mismatches reach every rank, and
// exchanges start everywhere in the order of their verdicts, which is all that MPI needs to match
// them. One that is not ready holds up no other.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <string>

#include "call.h"
#include "wire.h"

namespace plait::detail::mpi {

/// How many calls this rank has made in each series.
using Tally = std::map<Series, std::uint64_t>;

/// One thread at a time may use it. An exception in here, from MPI or for want of memory, breaks it
/// for good, since ranks could no longer be sure that a message meets the right receive.
class Matcher {
 public:
  explicit Matcher(MPI_Comm host) : wire_(host) {}

  [[nodiscard]] int rank() const noexcept { return wire_.rank(); }
  [[nodiscard]] int size() const noexcept { return wire_.size(); }
  [[nodiscard]] bool broken() const noexcept { return static_cast<bool>(breakdown_); }
  /// Whether it has to be polled.
  [[nodiscard]] bool busy() const noexcept { return waiting_ != 0 || wire_.busy(); }

  /// Sees a call through to its completion.
  void begin(Call call) noexcept;
  /// Does what can be done now. Returns whether anything moved.
  bool poll() noexcept;
  /// Tells every rank that this one will make no more calls.
  void close(const Tally& tally) noexcept;
  /// For after `close` and the last `begin`. Returns true once there is no more need to poll.
  [[nodiscard]] bool leave() noexcept;

 private:
  /// An exchange that awaits its verdict.
  struct Meeting {
    std::optional<Call> call;
    /// The first report, from this rank or a child, with the first failure of any.
    Notice first;
    std::size_t reports = 0;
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
  void tell(int rank, Notice notice);
  void hear(const Notice& notice);
  void gather(Meetings::iterator meeting, const Notice& report);
  void decide(Meetings::iterator meeting, const std::string& failure);
  void end_series(Series series, End end);
  [[nodiscard]] Call adjourn(Meetings::iterator meeting) noexcept;

  void guarded(FunctionRef<void()> action) noexcept;
  void break_down(const std::exception_ptr& cause) noexcept;

  Wire wire_;
  Meetings meetings_;
  std::size_t waiting_ = 0;  // Meetings that have this rank's call.
  std::map<Series, End> ends_;
  std::exception_ptr breakdown_;
};

}  // namespace plait::detail::mpi
