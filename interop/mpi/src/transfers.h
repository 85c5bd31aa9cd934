#pragma once

// Moves the elements of exchanges that are too large for a notice, once their ranks have agreed.

#include <cstddef>
#include <deque>
#include <exception>
#include <map>
#include <vector>

#include "call.h"
#include "library.h"

namespace plait::detail::mpi {

/// One thread at a time may use it. All ranks must hand it the calls of a series in the same order.
class Transfers {
 public:
  explicit Transfers(Handle comm) noexcept : comm_(comm) {}

  /// Queues a call, for `test` to start and complete.
  void add(Call call);

  /// Returns whether a call has ended.
  bool test();
  /// Whether `test` has anything left to do.
  [[nodiscard]] bool busy() const noexcept { return !queues_.empty(); }
  /// One of its calls, or null.
  [[nodiscard]] const Call* any() const noexcept {
    return busy() ? &queues_.begin()->second.transfers.front().call : nullptr;
  }

  /// Fails every call. What MPI may still use stays in here.
  void abandon(const std::exception_ptr& cause) noexcept;

 private:
  struct Transfer {
    Call call;
    std::vector<Request> pieces = {};
  };
  struct Queue {
    std::deque<Transfer> transfers;
    std::size_t started = 0;
  };

  bool advance(Queue& queue) const;

  Handle comm_;
  std::map<Series, Queue> queues_;  // None is empty.
  std::map<Series, Queue> abandoned_;
};

}  // namespace plait::detail::mpi
