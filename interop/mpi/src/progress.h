#pragma once

// The thread that makes a communicator's MPI calls, and how calls reach it.

#include <mpi.h>
#include <sys/types.h>

#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "call.h"
#include "matcher.h"

namespace plait::detail::mpi {

class Progress;

/// A call's place in its series. Other ranks count on it, so dropping it submits the call as
/// failed.
class Ticket {
 public:
  /// Throws `Error` after `MPI_Finalize`, and in a forked child.
  Ticket(Progress& progress, Verb verb, Series series);
  Ticket(Ticket&&) noexcept = default;
  ~Ticket();

  /// Whether it has yet to be submitted.
  explicit operator bool() const noexcept { return progress_ != nullptr; }
  [[nodiscard]] Call& call() noexcept { return call_.front(); }
  /// Hands the call to the progress thread.
  void submit() noexcept;

 private:
  std::shared_ptr<Progress> progress_;
  std::list<Call> call_;  // Just one, in a node that can be handed over without allocating.
};

class Progress : public std::enable_shared_from_this<Progress> {
 public:
  /// Returns a handle whose last copy closes it. The thread goes on until every rank has closed and
  /// all calls have ended, which `MPI_Finalize` waits for.
  [[nodiscard]] static std::shared_ptr<Progress> start(MPI_Comm host);

  explicit Progress(MPI_Comm host);

  [[nodiscard]] int rank() const noexcept { return matcher_.rank(); }
  [[nodiscard]] int size() const noexcept { return matcher_.size(); }

 private:
  friend class Ticket;
  class Registry;

  void close() noexcept;
  void serve() noexcept;

  const pid_t process_;
  Matcher matcher_;  // The thread's alone.
  std::thread thread_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable news_;
  Tally tally_;  // Constant once closed.
  std::size_t tickets_ = 0;
  std::list<Call> submitted_;
  bool closed_ = false;
  bool freed_ = false;  // Whether the thread is ending, and MPI holds nothing of ours.
};

}  // namespace plait::detail::mpi
