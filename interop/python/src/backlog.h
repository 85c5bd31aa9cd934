#pragma once

// Python bodies that have yet to start. Each may hold gigabytes, so they have a `ClosureLimit` of
// their own, which starts at a few bodies.

#include <nanobind/nanobind.h>

#include <utility>

#include "interpreter.h"

namespace plait::python {

/// A body's Python object, until the body starts. It may be dropped on any thread.
class QueuedBody {
 public:
  explicit QueuedBody(nanobind::object callable) noexcept;
  QueuedBody(QueuedBody&& other) noexcept
      : handover(other.handover), callable_(std::exchange(other.callable_, nullptr)) {}
  QueuedBody& operator=(QueuedBody&&) = delete;
  ~QueuedBody();

  /// Needs the GIL.
  [[nodiscard]] nanobind::object take() noexcept;

  GilHandover handover;

 private:
  PyObject* callable_;
};

/// Call before a push. Once the process has grown by 128 MiB while bodies piled up, it waits until
/// fewer bodies are queued than there were then.
void apply_backpressure();

/// For the child of a `fork`, where queued bodies are never dropped.
void forget_backlog() noexcept;

}  // namespace plait::python
