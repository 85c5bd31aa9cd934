#pragma once

#include <cstdint>
#include <memory>
#include <source_location>

#include "plait/ops/array.h"

namespace plait::detail::mpi {
class Channel;
}

namespace plait::mpi {

/// How `allreduce` combines elements: as `add`, `multiply`, `minimum` or `maximum` does.
enum class Reduction : std::uint8_t { sum, prod, min, max };

struct AllreduceOptions {
  Reduction reduction = Reduction::sum;
};

/// A shared handle to a group of ranks. Any thread may use it, operations too.
///
/// Each call pushes to its arrays' engine and returns. If foreign code shares an array coherently,
/// a collective also waits for itself and a send for its copy, and a receive throws `Error`. A
/// rank's nth collective matches every other's nth, and its nth send to a rank matches that one's
/// nth receive from it, in whatever order they become ready. Elements travel in row-major order.
///
/// Matching calls all fail, naming the rank, if they differ in kind, dtype, shape, root or
/// reduction, if an input has failed, or if one of them threw: a call that throws still counts.
/// After an error of MPI's own, all pending and later operations of the communicator fail.
///
/// Dropping the last handle does not wait. Its operations go on, and `MPI_Finalize` waits for them.
/// After either, other ranks' calls that this one never matched fail. Call `wait_all` before
/// an engine ends, or its pending calls fail, on the other ranks too.
class Communicator {
 public:
  /// Duplicates `host`, an `MPI_Comm`, and so waits for all its ranks to do the same. Throws
  /// `Error` unless MPI is running with `MPI_THREAD_MULTIPLE` and `host` is an intracommunicator.
  /// Any other type, such as another MPI library's `MPI_Comm`, does not link.
  template <class MpiComm>
  explicit Communicator(MpiComm host);

  // There is no move, and so no empty handle.
  Communicator(const Communicator&) = default;
  Communicator& operator=(const Communicator&) = default;
  ~Communicator() = default;

  /// This process's rank, from 0 to `size() - 1`.
  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  // Besides what each says, the calls below throw `IndexError` for a rank out of range,
  // `ValueError` for a read-only output, and `Error` for arrays on different engines or a CUDA
  // device, or after `MPI_Finalize`.

  /// Sends a copy of `x`, so later writes to `x` do not wait for the receiver. Having no output,
  /// it reports a failure through `Engine::wait_all`, which also waits for the receiver.
  void send(const Array& x, int to,
            std::source_location site = std::source_location::current()) const;

  /// Overwrites `out` with what rank `from` sends.
  void receive(const Array& out, int from,
               std::source_location site = std::source_location::current()) const;

  /// Reads `x` on rank `root`, and overwrites it on all the others.
  void broadcast(const Array& x, int root,
                 std::source_location site = std::source_location::current()) const;

  /// Combines every rank's `x`, element by element and in its own dtype. Throws `TypeError` if that
  /// is complex.
  [[nodiscard]] Array allreduce(const Array& x, const AllreduceOptions& options = {},
                                std::source_location site = std::source_location::current()) const;

  /// Reduces into `out`, which may overlap `x` or be it. Throws `TypeError` or `ValueError`
  /// unless `out` has the dtype and shape of the result.
  void allreduce(const Array& x, const Array& out, const AllreduceOptions& options = {},
                 std::source_location site = std::source_location::current()) const;

  /// Every rank's `x`, stacked along a new first axis of length `size()`.
  [[nodiscard]] Array allgather(const Array& x,
                                std::source_location site = std::source_location::current()) const;

  /// Gathers into `out`, which may overlap `x`, and must have the dtype and shape of the result.
  void allgather(const Array& x, const Array& out,
                 std::source_location site = std::source_location::current()) const;

 private:
  friend class detail::mpi::Channel;

  std::shared_ptr<detail::mpi::Channel> channel_;
};

}  // namespace plait::mpi
