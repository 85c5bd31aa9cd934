#include "backlog.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <fstream>

#include "interpreter.h"
#include "plait/engine/detail/extension.h"

namespace plait::python {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t headroom = std::int64_t{128} << 20;
constexpr std::int64_t few = 4;

// These only steer the backpressure, so threads may change them in any order.
constinit std::atomic<std::int64_t> waiting = 0;
constinit std::atomic<std::int64_t> most_queued = 0;  // 0 for no limit.
constinit std::atomic<std::int64_t> size_before = 0;  // 0 while few are queued.
constinit std::atomic<std::int64_t> size_at_limit = 0;
constinit std::atomic<Clock::time_point> looked_at;

std::int64_t resident_bytes() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void look_at_memory() {
  const Clock::time_point now = Clock::now();
  if (now - looked_at.load() < 1ms) return;
  looked_at = now;
  const std::int64_t size = resident_bytes();
  if (size_before == 0) size_before = size;
  if (size - size_before <= headroom) return;
  most_queued = std::max(waiting.load(), few + default_engine().threads());
  size_at_limit = size;
}

// Something else may have made the process grow. So the limit rises until that costs memory.
bool try_to_raise_limit() {
  const std::int64_t size = resident_bytes();
  if (size - size_at_limit > headroom / 32) return false;
  most_queued += most_queued / 8 + 1;
  size_at_limit = size;
  return true;
}

// Such a thread may be the one that has to fire a completion.
bool runs_event_loop() {
  const nanobind::object asyncio =
      nanobind::module_::import_("sys").attr("modules").attr("get")("asyncio");
  return nanobind::hasattr(asyncio, "_get_running_loop") &&
         !asyncio.attr("_get_running_loop")().is_none();
}

}  // namespace

QueuedTask::QueuedTask(nanobind::object task) noexcept : task_(task.release().ptr()) { ++waiting; }

QueuedTask::~QueuedTask() {
  if (task_ == nullptr) return;
  --waiting;
  dispose_with_gil([](void* task) { Py_DecRef(static_cast<PyObject*>(task)); }, task_);
}

nanobind::object QueuedTask::take() noexcept {
  --waiting;
  return nanobind::steal(std::exchange(task_, nullptr));
}

void await_room() {
  if (waiting < few) {
    // The allocator may keep what a burst has freed, so a limit outlasts a short lull.
    if (most_queued == 0 || Clock::now() - looked_at.load() > 1s) most_queued = size_before = 0;
    return;
  }
  if (most_queued == 0) return look_at_memory();
  const auto over = [most = static_cast<double>(most_queued)](double stretch) {
    return static_cast<double>(waiting) >= most * stretch;
  };
  if (!over(1) || try_to_raise_limit()) return;
  detail::throttle(default_engine(), over,
                   [may_freeze = !runs_event_loop()] { return may_freeze; });
  looked_at = Clock::now();
}

void forget_backlog() noexcept { waiting = 0; }

}  // namespace plait::python
