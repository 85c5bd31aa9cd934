#pragma once

// What the engine needs of a device that queues its own work. It is not part of the supported
// interface. Any thread may call these, and a device's errors are thrown.

#include <memory>

#include "plait/engine/context.h"

namespace plait::detail {

/// A point in a stream's work.
class StreamEvent : public Resource {
 public:
  /// Blocks until the device has passed it.
  virtual void synchronize() = 0;
};

/// Work that a device does in order, while the host goes on.
class Stream : public Resource {
 public:
  /// What `Context::stream` gives a body.
  [[nodiscard]] virtual void* handle() const noexcept = 0;
  /// Calls `body` with this thread set up for the device.
  virtual void run(FunctionRef<void()> body) = 0;

  [[nodiscard]] virtual std::unique_ptr<StreamEvent> make_event() = 0;
  /// Moves one of its own events to the end of the work so far.
  virtual void record(StreamEvent& event) = 0;
  /// Has later work wait for where `event` is now. The host does not wait.
  virtual void follow(StreamEvent& event) = 0;
  /// Blocks until the work so far is done.
  virtual void synchronize() = 0;
};

struct StreamBackEnd {
  /// Throws `Error`, with the reason, unless the device is there.
  void (*require)(Device device);
  std::unique_ptr<Stream> (*open)(Device device);
};

/// Serves every device that is not a CPU. `back_end` must last for good.
void set_stream_back_end(const StreamBackEnd* back_end) noexcept;

/// For a stream operation that may fail on its data: `check->release()` is called once the device
/// has done the work, and what it throws fails the operation. No dependant is launched before that.
void check_at_finish(Context& context, std::unique_ptr<Resource> check);

}  // namespace plait::detail
