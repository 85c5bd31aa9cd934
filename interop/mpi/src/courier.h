#pragma once

// Pushes the operations that carry a cluster's values between ranks.

#include <exception>
#include <source_location>

#include "channel.h"
#include "origins.h"
#include "plait/mpi/replica.h"

namespace plait::detail::mpi {

/// A courier serves one of the cluster's pushes. Every operation that it pushes reads `joined`.
class Courier {
 public:
  Courier(Channel& channel, Engine& engine, const Var& joined, Origins& origins, Mark mark,
          std::source_location site) noexcept
      : channel_(channel),
        engine_(engine),
        joined_(reads(joined)),
        origins_(origins),
        mark_(mark),
        site_(site) {}

  /// For both ranks. It overwrites `value.local` on `to`, once it is the turn of `value.slot` if
  /// that is set. If the value has failed, it is for `to` to report that.
  void carry(const Replica& value, int from, int to) const;

  // All ranks take part in `broadcast` and `agree`. Each returns the variable to wait for.

  /// Afterwards, `data` has the owner's value or its packed bytes.
  [[nodiscard]] Var broadcast(const Replica& value, Local& data) const;
  /// It fails if any rank has a `failure`.
  [[nodiscard]] Var agree(const std::exception_ptr& failure) const;

 private:
  /// Some data that MPI can use as it lies.
  struct Message {
    Local local;
    const ValueType& type;
  };

  void send(const Replica& value, int to) const;
  void receive(const Replica& value, int from) const;
  [[nodiscard]] Message outgoing(const Replica& value) const;
  [[nodiscard]] Message fresh(const ValueType& type) const;
  [[nodiscard]] Ticket ticket(Verb verb, Series series, const Message& message) const;
  /// `value` is the variable whose failure it gives or takes, if there is one.
  void push(const char* what, Ticket ticket, const Message& message, const Var& value,
            AccessList accesses) const;

  Channel& channel_;
  Engine& engine_;
  Access joined_;
  Origins& origins_;
  Mark mark_;
  std::source_location site_;
};

}  // namespace plait::detail::mpi
