#pragma once

// Carries notices between ranks. Those to one rank form a stream of bytes, so that many share a
// message, and MPI holds at most one request for each rank.

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "call.h"
#include "library.h"

namespace plait::detail::mpi {

/// One thread at a time may use it. MPI keeps pointers into it until `close`.
class Mailbox {
 public:
  Mailbox(Handle comm, int rank) noexcept : comm_(comm), rank_(rank) {}

  /// Queues a notice. Those to one rank arrive in order.
  void tell(int rank, Notice::Header header, const std::string& payload);
  /// Sends what MPI will take without waiting.
  void flush();
  /// Hands MPI all that it will take, and never asks after it. The mailbox must then stay for good.
  void flush_and_abandon() noexcept;
  /// Whether `flush` has anything left to do.
  [[nodiscard]] bool busy() const noexcept { return !sending_.empty(); }

  /// Calls `on_notice` on each notice of one message, if one has arrived. Returns whether one had.
  bool listen(FunctionRef<void(Notice&)> on_notice);
  /// Stops listening.
  void close() noexcept { listening_.cancel(); }

 private:
  /// Small enough for libraries to send without a handshake.
  struct Packet {
    std::int32_t rank = 0;
    std::uint32_t size = 0;
    std::array<char, 4000> bytes;
  };
  struct Peer {
    std::string inbox;  ///< The start of a notice.
    std::string outbox;
    std::size_t taken = 0;  ///< From the outbox.
    Packet packet;
    Request request;
  };

  /// Returns whether it has sent all, and MPI has done with it.
  bool advance(int rank, Peer& peer) const;

  void send(int rank, Peer& peer, Packet& packet) const;

  Handle comm_;
  int rank_;
  std::map<int, Peer> peers_;
  std::vector<int> sending_;  ///< The ranks that have an outbox or a request.
  std::list<Packet> last_packets_;
  Packet arrival_;
  Request listening_;
};

}  // namespace plait::detail::mpi
