#pragma once

// Operations on devices that queue their own work.
//
// Such an operation has two moments. At its *launch* the body queues work on a stream, and an event
// marks the end of that. From then on other stream operations may be launched after it. For
// everything else it stays pending until its *finish*, when the device has passed the event. So CPU
// operations, waits and releases need to know nothing of streams.

#include <array>
#include <cstdint>
#include <memory>

#include "plait/engine/detail/stream.h"
#include "runtime/dispatcher.h"

namespace plait::detail {

/// An engine's streams, made on first use.
class Streams final : public OperationDriver {
 public:
  Streams(const Settings& settings, DependencyTracker& tracker, FailureLog& failures,
          Dispatcher& dispatcher) noexcept;
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  /// Throws `Error`, starting with `caller`, unless an operation can be pushed with these options.
  static void check(const PushOptions& options, bool async, std::string_view caller);
  /// Takes charge of a described operation.
  void adopt(Operation& op) PLAIT_ORDERED;
  /// Launches an operation, or finishes those of a stream.
  JobList drive(Operation& op, RunContext& context) noexcept override;

  /// The stream that the running `op` queues its work on.
  [[nodiscard]] void* handle(const Operation& op) const noexcept;

  /// Frees the device's resources. No operation may be pending.
  void close() noexcept;
  /// In the child of a `fork`, starts afresh.
  void restart() PLAIT_ORDERED;

 private:
  struct State;
  /// Launches on a stream count up from 1.
  using LaunchNumber = std::uint64_t;

  [[nodiscard]] std::unique_ptr<State> make_state(unsigned stream);
  JobList launch(State& state, Operation& op, const RunContext& context) noexcept;
  [[nodiscard]] bool must_not_be_ahead(const Operation& op) noexcept;
  void follow_other_streams(State& state, const Operation& op);
  JobList mark_launched(State& state, Operation& op, const RunContext& context) noexcept;
  void finish_all(State& state) noexcept;
  void finish(Operation& op, std::exception_ptr fault) noexcept;

  const Settings& settings_;
  DependencyTracker& tracker_;
  FailureLog& failures_;
  Dispatcher& dispatcher_;
  std::array<std::atomic<State*>, max_streams> states_{};  ///< Owned.
};

}  // namespace plait::detail
