#pragma once

// The scenarios run in a worker process, so that a supervisor outlives any crash to report it.

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "plan.h"

namespace plait::stress {

struct Tally {
  std::atomic<std::uint64_t> rounds, operations, faults, leaked;
  std::array<char, 120> note;
};

/// The most memory that was in use between rounds.
struct Footprint {
  std::uint64_t heap, resident;
};

/// The memory that the processes share.
struct Board {
  static constexpr int between_rounds = -1;

  Plan plan;
  std::atomic<int> scenario = between_rounds;
  std::atomic<std::uint64_t> seed = 0;  ///< Of the round in progress.
  std::atomic<bool> hung = false;       ///< Asks the workers to say what is blocking.
  std::array<Tally, 32> tallies = {};
  std::array<Footprint, 4> quarters = {};
};

/// Returns the result of the system call `what`, or throws `std::system_error` if it is negative.
int checked(int result, const char* what);

/// Makes the board, for this process and its workers. Throws `std::system_error`.
Board& make_board();
/// The board that a worker has inherited.
Board& board();

/// Starts a worker, which dies with this thread. Its standard error goes to the file `log`.
[[nodiscard]] pid_t start_worker(const char* part, int log);

}  // namespace plait::stress
