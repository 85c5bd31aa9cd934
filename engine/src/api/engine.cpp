#include "plait/engine.h"

#include <atomic>
#include <thread>
#include <vector>

#include "base/text.h"
#include "plait/engine/detail/extension.h"
#include "process/process.h"
#include "runtime/call_frame.h"
#include "runtime/wait.h"

namespace plait {

using detail::Clock;
using detail::FailurePtr;
using detail::Internals;
using detail::OrderLock;
using detail::Runtime;
using detail::Variable;
using detail::Wait;

namespace {

bool wait_on(Runtime& runtime, const Access& access, std::string_view caller,
             std::optional<Clock::time_point> deadline) {
  if (!detail::wait_until(runtime, access, caller, deadline)) return false;
  detail::report(runtime, runtime.failures().of(access));
  return true;
}

bool wait_on_all(Runtime& runtime, std::optional<Clock::time_point> deadline) {
  if (!Wait::for_all(runtime, deadline)) return false;
  if (detail::tsan::must_tell()) {
    detail::tsan::acquire(&runtime);
    detail::tsan::count_wait();
  }
  const auto [earliest, count] = runtime.failures().take_unreported(runtime.tracker().next_seq());
  if (count == 0) return true;
  runtime.host().stop_if_exiting();
  throw earliest.front()->error(count - 1);
}

// Not a guarded static: a `fork` while another thread held the guard would hang the child.
constinit std::atomic<Engine*> shared_engine = nullptr;

}  // namespace

Engine::Engine(const EngineOptions& options) : owned_(detail::make_runtime(options)) {
  runtime_ = owned_.get();
  runtime_->references().adopt(owned_);
}

Engine::~Engine() {
  if (!owned_) return;
  const auto end = [runtime = owned_] {
    runtime->end();
    runtime->references().release_first_owner();
  };
  if (detail::CallFrame::operation_in(runtime_) == nullptr) {
    end();
    return;
  }
  // An operation of this engine held the last reference, and cannot wait for itself.
  try {
    const detail::ScopedSignalMask blocked(detail::SignalMask::all);
    std::thread(end).detach();
  } catch (const std::exception&) {
    detail::warn("cannot start a thread to end an engine; it will end at exit");
  }
}

Var Engine::make_var(std::string_view name, std::unique_ptr<detail::Resource> resource) {
  auto var = std::make_unique<Variable>();
  var->name = name;
  var->runtime = runtime_;
  if (const auto* maker = detail::CallFrame::innermost_in(runtime_)) {
    var->maker = maker->seq;
    var->ownership.grant();
  }
  runtime_->references().retain();
  var->resource = std::move(resource);
  return Internals::adopt(var.release());
}

void Engine::wait_turn(const Access& access) { wait_on(*runtime_, access, "wait", std::nullopt); }

bool Engine::wait_seconds(const Access& access, double seconds) {
  return wait_on(*runtime_, access, "wait_for", detail::deadline_after(seconds));
}

void Engine::wait_all() { wait_on_all(*runtime_, std::nullopt); }

bool Engine::wait_all_seconds(double seconds) {
  return wait_on_all(*runtime_, detail::deadline_after(seconds));
}

Lease Engine::acquire(AccessList accesses, std::source_location site) {
  return detail::acquire(*runtime_, accesses, "acquire", site);
}

void Engine::heal(const Access& access, std::source_location site) {
  runtime_->clear_failures({access}, site);
}

std::size_t Engine::run_main_thread() {
  detail::MainThread& lane = runtime_->dispatcher().main_thread();
  if (!detail::CallFrame::may_wait())
    throw Error("run_main_thread: cannot run inside a body or a callback; wake an event loop");
  if (!lane.is_here()) {
    throw Error(
        "run_main_thread: this is not the thread that made the engine or, for the default engine, "
        "the process's main thread");
  }
  return lane.serve();
}

std::string Engine::explain(const Var& var) const {
  runtime_->check({writes(var)}, "explain");
  Variable& state = *Internals::variable(var);
  std::string text =
      state.name.empty() ? "the variable " : "variable " + detail::quote(state.name) + ' ';
  {
    OrderLock lock(runtime_->tracker().lock());
    runtime_->deferrals().close_before(lock, {writes(var)});
    std::vector<detail::OpRef> awaited;
    runtime_->tracker().find_awaited(lock, writes(var), awaited);
    text += runtime_->waits().explain(lock, awaited);
  }
  if (const FailurePtr failure = runtime_->failures().of(state))
    text += std::string("\nIt has failed: ") + failure->error().what();
  return text;
}

void Engine::start_trace(const TraceOptions& options) { runtime_->start_trace(options); }

Trace Engine::stop_trace() {
  return Internals::trace(
      std::make_shared<detail::Timeline>(runtime_->stop_trace(detail::Recorder::asked_for)));
}

EngineStats Engine::stats() const noexcept {
  EngineStats stats{.throttled = runtime_->backpressure().time_throttled()};
  runtime_->dispatcher().for_each_executor(
      [&](detail::Executor& executor) { executor.add_stats(stats); });
  return stats;
}

int Engine::threads() const noexcept { return runtime_->settings().bodies_at_once(); }

int Engine::workers() const noexcept { return runtime_->workers(); }

bool detail::start_default_engine(const EngineOptions& options) {
  if (shared_engine.load() != nullptr) return false;
  auto made = std::make_unique<Engine>(options);
  Internals::runtime(*made).dispatcher().main_thread().give_to_process();
  Engine* none = nullptr;
  if (!shared_engine.compare_exchange_strong(none, made.get())) return false;
  [[maybe_unused]] const Engine* const never_destroyed = made.release();
  return true;
}

Engine& default_engine() {
  if (shared_engine.load(std::memory_order_acquire) == nullptr)
    (void)detail::start_default_engine({});
  return *shared_engine.load(std::memory_order_acquire);
}

}  // namespace plait
