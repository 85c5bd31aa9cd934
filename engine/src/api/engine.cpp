#include "plait/engine.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <thread>

#include "base/text.h"
#include "plait/engine/detail/extension.h"
#include "process/process.h"
#include "runtime/scope.h"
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

bool wait_until(Runtime& runtime, const Var& var, std::string_view caller,
                std::optional<Clock::time_point> deadline) {
  runtime.check({writes(var)}, caller);
  const Variable& state = *Internals::variable(var);
  {
    Wait wait(runtime, caller, deadline, &state);
    OrderLock lock(runtime.tracker().lock());
    wait.begin(lock, {writes(var)});
    lock.unlock();
    if (!wait.finish()) return false;
  }
  detail::report(runtime, runtime.failures().of(state));
  return true;
}

/// Returns null if the engine has ended.
detail::Operation* await_lease(Runtime& runtime, AccessList accesses, std::source_location site) {
  Wait wait(runtime, "acquire");
  OrderLock lock(runtime.tracker().lock());
  if (runtime.ended()) return nullptr;
  wait.begin(lock, accesses);
  detail::Operation& lease = runtime.push_lease(
      lock, {accesses, detail::no_body(), {.name = "(lease)"}, site, detail::OpKind::lease});
  lock.unlock();
  try {
    wait.finish();
  } catch (...) {
    runtime.withdraw(lease);
    throw;
  }
  return &lease;
}

// Not a guarded static: a `fork` while another thread held the guard would hang the child.
constinit std::atomic<Engine*> shared_engine = nullptr;

}  // namespace

Engine::Engine(const EngineOptions& options)
    : owned_(detail::make_runtime(options)), runtime_(owned_.get()) {
  runtime_->references().adopt(owned_);
}

Engine::~Engine() {
  if (!owned_) return;
  const auto end = [runtime = owned_] {
    runtime->end();
    runtime->references().release_first_owner();
  };
  if (detail::ExecutionScope::operation_in(runtime_) == nullptr) {
    end();
    return;
  }
  // One of its own operations held the last reference, and cannot wait for itself.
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
  if (const auto* maker = detail::ExecutionScope::innermost_in(runtime_)) var->maker = maker->seq;
  runtime_->references().retain();
  var->resource = std::move(resource);
  return Internals::adopt(var.release());
}

void Engine::submit(AccessList accesses, detail::Body body, const PushOptions& options,
                    std::source_location site) {
  runtime_->push({accesses, body, options, site});
}

void Engine::wait(const Var& var) { wait_until(*runtime_, var, "wait", std::nullopt); }

bool Engine::wait_seconds(const Var& var, double seconds) {
  constexpr double century = 3.2e9;  // Longer ones would overflow the clock.
  const std::chrono::duration<double> timeout(seconds > 0 ? std::min(seconds, century) : 0);
  return wait_until(*runtime_, var, "wait_for",
                    Clock::now() + std::chrono::ceil<Clock::duration>(timeout));
}

void Engine::wait_all() {
  Wait::for_all(*runtime_);
  const auto [earliest, count] =
      runtime_->failures().take_unreported(runtime_->tracker().next_seq());
  if (count == 0) return;
  runtime_->host().stop_if_exiting();
  throw earliest.front()->error(count - 1);
}

Lease Engine::acquire(AccessList accesses, std::source_location site) {
  runtime_->check(accesses, "acquire");
  detail::Operation* const op = await_lease(*runtime_, accesses, site);
  if (op == nullptr) {
    for (const Access& access : accesses) {
      if (access.mode() != Mode::overwrite)
        detail::report(*runtime_, runtime_->failures().of(*Internals::variable(access)));
    }
    return {};
  }
  detail::trace_start(*op);
  if (const FailurePtr failure = detail::FailureLog::of_inputs(*op)) {
    (void)runtime_->dispatcher().release_successors(*op, detail::Dispatcher::outside());
    detail::report(*runtime_, failure);
  }
  op->phase = detail::Phase::open;
  return Internals::token<Lease>(runtime_->shared_from_this(), *op);
}

void Engine::clear_failure(const Var& var, std::source_location site) {
  runtime_->check({writes(var)}, "clear_failure");
  const PushOptions options{.name = "clear_failure", .priority = INT_MAX};
  runtime_->push({{overwrites(var)}, detail::no_body(), options, site, detail::OpKind::upkeep});
}

std::string Engine::explain(const Var& var) const {
  runtime_->check({writes(var)}, "explain");
  const Variable& state = *Internals::variable(var);
  std::string text =
      state.name.empty() ? "the variable " : "variable " + detail::quote(state.name) + ' ';
  {
    const OrderLock lock(runtime_->tracker().lock());
    text += runtime_->waits().explain(lock, state.history.predecessors(Mode::write));
  }
  if (const FailurePtr failure = runtime_->failures().of(state))
    text += std::string("\nIt has failed: ") + failure->error().what();
  return text;
}

void Engine::start_trace(const TraceOptions& options) { runtime_->start_trace(options); }

Trace Engine::stop_trace() {
  return Internals::trace(std::make_shared<detail::Timeline>(runtime_->stop_trace()));
}

EngineStats Engine::stats() const noexcept {
  EngineStats stats{.throttled = runtime_->throttle().time_throttled()};
  runtime_->dispatcher().for_each_executor(
      [&](detail::Executor& executor) { executor.add_stats(stats); });
  return stats;
}

int Engine::threads() const noexcept { return runtime_->settings().bodies_at_once(); }

bool detail::start_default_engine(const EngineOptions& options) {
  if (shared_engine.load() != nullptr) return false;
  auto made = std::make_unique<Engine>(options);
  Engine* none = nullptr;
  return shared_engine.compare_exchange_strong(none, made.get()) && made.release() != nullptr;
}

Engine& default_engine() {
  if (shared_engine.load(std::memory_order_acquire) == nullptr)
    (void)detail::start_default_engine({});
  return *shared_engine.load(std::memory_order_acquire);
}

}  // namespace plait
