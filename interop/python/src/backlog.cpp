#include "backlog.h"

#include <atomic>
#include <cstdint>

#include "interpreter.h"
#include "plait/engine/detail/backpressure.h"

namespace plait::python {
namespace {

constexpr std::int64_t least_limit = 4;

// These only steer the backpressure, so threads may change them in any order.
constinit std::atomic<std::int64_t> waiting = 0;
constinit detail::ClosureLimit closure_limit;

// A thread that runs an event loop may be the one that has to fire a completion.
bool runs_event_loop() {
  const nanobind::object asyncio =
      nanobind::module_::import_("sys").attr("modules").attr("get")("asyncio");
  return nanobind::hasattr(asyncio, "_get_running_loop") &&
         !asyncio.attr("_get_running_loop")().is_none();
}

}  // namespace

QueuedBody::QueuedBody(nanobind::object callable) noexcept : callable_(callable.release().ptr()) {
  ++waiting;
}

QueuedBody::~QueuedBody() {
  if (callable_ == nullptr) return;
  --waiting;
  dispose_with_gil([](void* callable) { Py_DecRef(static_cast<PyObject*>(callable)); }, callable_);
}

nanobind::object QueuedBody::take() noexcept {
  --waiting;
  return nanobind::steal(std::exchange(callable_, nullptr));
}

void apply_backpressure() {
  const std::int64_t most =
      closure_limit.update(waiting, least_limit, least_limit + default_engine().threads());
  const auto over = [&](double stretch) {
    return static_cast<double>(waiting) >= static_cast<double>(most) * stretch;
  };
  if (over(1))
    detail::hold_back(default_engine(), over,
                      [may_freeze = !runs_event_loop()] { return may_freeze; });
}

void forget_backlog() noexcept { waiting = 0; }

}  // namespace plait::python
