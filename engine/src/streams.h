#pragma once

// Operations on devices that queue their own work.
//
// Such an operation has two moments. At its *launch* the body queues work on a stream, and an event
// marks the end of that. From then on other stream operations may be launched after it. For
// everything else it stays pending until its *finish*, when the device has passed the event. So CPU
// operations, waits and releases need to know nothing of streams.

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "plain_threads.h"
#include "plait/engine/detail/stream.h"
#include "side_lane.h"

namespace plait::detail {

/// A compute stream and a copy stream for each device.
inline constexpr std::size_t max_streams = std::size_t{2} * Device::max_cudas;

/// One stream, with a thread that launches its operations and one that finishes them. A driver call
/// may block, and so may hold up neither a worker nor another stream.
class StreamLane {
 public:
  StreamLane(Core& core, std::size_t slot);

  /// As `Core::run`.
  [[nodiscard]] Operation* launch(Operation& op) noexcept;
  [[nodiscard]] void* handle() const noexcept { return stream_->handle(); }

  bool retry() noexcept { return std::max(launcher.retry(), finisher_.retry()); }
  void stop() noexcept;

  SideLane launcher;

 private:
  /// Launches on a stream count up from 1.
  using Ticket = std::uint64_t;
  struct Launch {
    Operation* op = nullptr;
    std::uint64_t seq = 0;
    bool recorded = false;
    std::unique_ptr<StreamEvent> event;
  };

  [[nodiscard]] Launch& at(Ticket ticket) noexcept { return ring_[ticket % ring_.size()]; }
  void follow_other_streams(const Operation& op);
  /// The ticket of operation `seq` if that is above `floor` and unfinished, or else `floor`.
  [[nodiscard]] Ticket find(std::uint64_t seq, Ticket floor) noexcept;
  void mark_launched(Operation& op) noexcept;
  void finish_all() noexcept;
  void finish(Operation& op, std::exception_ptr fault) noexcept;

  Core& core_;
  const std::size_t slot_;
  // The launching thread's own.
  std::unique_ptr<Stream> stream_;
  std::array<Ticket, max_streams> followed_ = {};  ///< The latest that it has waited for on each.

  std::mutex mutex_;  ///< Guards the rest.
  std::condition_variable room_;
  std::array<Launch, 1024> ring_;
  Ticket launched_ = 0;
  Ticket finished_ = 0;
  bool finishing_ = false;
  PlainThreads finisher_;
};

/// An engine's streams, made on first use.
class Streams {
 public:
  Streams() = default;
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  /// Throws `Error`, starting with `caller`, unless an operation can be pushed with these options.
  void require(Core& core, const PushOptions& options, bool async, std::string_view caller);

  [[nodiscard]] StreamLane& operator[](std::size_t slot) const noexcept { return *lanes_[slot]; }
  [[nodiscard]] StreamLane& of(const Operation& op) const noexcept;

  /// As those of `PlainThreads`.
  bool retry() noexcept;
  void stop() noexcept;
  /// In the child of a `fork`, replaces the lanes, whose threads are gone.
  void restart(Core& core, FunctionRef<void(StreamLane*)> keep);

 private:
  Atomic<bool> used_ = false;
  std::array<Atomic<StreamLane*>, max_streams> lanes_ = {};
};

}  // namespace plait::detail
