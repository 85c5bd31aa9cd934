#pragma once

// A duplicate of the host's communicator, and every MPI call on it.

#include <mpi.h>

#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "call.h"

namespace plait::detail::mpi {

/// Throws `Error`, with MPI's own words, unless `code` is `MPI_SUCCESS`.
void check(int code, const char* function);

/// One thread at a time may use it. Its members throw as `check` does.
class Wire {
 public:
  explicit Wire(MPI_Comm host);

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// Starts to send a notice. Those to one rank arrive in order.
  void tell(int rank, const Notice& notice);
  /// The next notice, if one has arrived.
  [[nodiscard]] std::optional<Notice> listen();

  /// Runs a collective, which all ranks must do in the same order.
  void run(const Call& call);
  /// Starts a send or receive, for `test` to complete. Both ranks must start theirs in the same
  /// order.
  void start(const std::shared_ptr<Call>& call);

  /// Completes what has ended. Returns whether elements were on their way.
  bool test();
  /// Whether `test` has anything left to complete.
  [[nodiscard]] bool busy() const noexcept { return !requests_.empty(); }

  /// Fails every send and receive that has started. What MPI may still use stays in here.
  void abandon(const std::exception_ptr& cause) noexcept;

  /// For a rank that will send nothing more, and is not busy. Once all have said so, no message is
  /// left anywhere: then it frees the duplicate and returns true.
  [[nodiscard]] bool leave();

 private:
  /// What a request uses: a notice's bytes, or a piece of a call's.
  struct Load {
    std::vector<char> bytes = {};
    std::shared_ptr<Call> call = {};
  };

  /// The request is null, for MPI to set.
  MPI_Request* add_request(Load load);

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::vector<MPI_Request> requests_;
  std::vector<Load> loads_;  // One for each request.
  std::vector<int> indices_;
  std::optional<MPI_Request> barrier_;
};

}  // namespace plait::detail::mpi
