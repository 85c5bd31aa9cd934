#pragma once

// Where in the program the failures of a rank's values arose.
//
// Of two failures that meet, the engine keeps the one whose operation it was given first. For a
// failure from another rank that operation is the receive, which may come long after the cause. So
// this table follows failures by the cluster's own push numbers, and corrects those that leave the
// rank or reach a `get`. The engine errs only by passing over a received failure, so only those
// need their words kept.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "plait/mpi/watched.h"

namespace plait::detail::mpi {

/// Any thread may use it, during an operation that names the variables. An entry outlasts its
/// variable until another has that address, and the first operation on that one resets it.
class Origins final : public Resource {
 public:
  struct Origin {
    std::uint64_t push = 0;
    std::shared_ptr<const std::string> words = {};  ///< Null unless it was received.
  };

  [[nodiscard]] std::optional<Origin> of(VarUse value) const;
  void heal(VarUse value);
  void receive(VarUse value, std::uint64_t push, const std::string& words);
  /// Gives the outputs of an operation the earliest failure of its inputs, or its own, or none.
  void record(const Ending& ending, std::span<const VarUse> uses);

 private:
  void set(VarUse value, const std::optional<Origin>& origin);  // Needs the lock.

  // Relaxed, since a failure that matters to an operation happened before it.
  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;  // Guards `failed_`.
  std::unordered_map<std::uint64_t, Origin> failed_;
};

}  // namespace plait::detail::mpi
