#include "plait/engine.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <thread>

#include "blockers.h"
#include "core.h"
#include "plait/engine/detail/extension.h"
#include "process.h"
#include "text.h"
#include "wait.h"

namespace plait {

using detail::Clock;
using detail::Core;
using detail::FailurePtr;
using detail::Internals;
using detail::Variable;
using detail::Wait;

namespace {

/// Has `wait` wait for the turn of an operation with these accesses. Needs the order lock.
void begin(Wait& wait, AccessList accesses) {
  for (const Access& access : accesses) wait.add(*Internals::variable(access), access.mode());
  wait.begin();
}

bool wait_until(Core& core, const Var& var, std::string_view caller,
                std::optional<Clock::time_point> deadline) {
  core.check({writes(var)}, caller);
  {
    Wait wait(core, caller, deadline);
    wait.subject = Internals::variable(var);
    {
      const std::lock_guard lock(core.order);
      begin(wait, {writes(var)});
    }
    if (!wait.finish()) return false;
  }
  detail::report(core, core.failures.of(*Internals::variable(var)));
  return true;
}

}  // namespace

Engine::Engine(const EngineOptions& options)
    : owned_(std::make_shared<Core>(options)), core_(owned_.get()) {
  detail::remember_engine(*core_);
  core_->keeper.keep(owned_);
}

Engine::~Engine() {
  if (!owned_) return;
  const auto end = [core = owned_] {
    core->end();
    core->keeper.let_go();
  };
  if (detail::Frame::operation_of(*core_) == nullptr) {
    end();
  } else {  // One of its own operations held the last reference, and cannot wait for itself.
    std::thread(end).detach();
  }
}

Var Engine::make_var(std::string_view name, std::unique_ptr<detail::Resource> resource) {
  auto var = std::make_unique<Variable>();
  var->name = name;
  var->core = core_;
  core_->keeper.add();
  var->resource = std::move(resource);
  return Internals::adopt(var.release());
}

void Engine::submit(AccessList accesses, detail::Body body, const PushOptions& options,
                    std::source_location site) {
  core_->push({accesses, body, options, site});
}

void Engine::wait(const Var& var) { wait_until(*core_, var, "wait", std::nullopt); }

bool Engine::wait_seconds(const Var& var, double seconds) {
  constexpr double century = 3.2e9;  // Longer ones would overflow the clock.
  const std::chrono::duration<double> timeout(seconds > 0 ? std::min(seconds, century) : 0);
  return wait_until(*core_, var, "wait_for",
                    Clock::now() + std::chrono::ceil<Clock::duration>(timeout));
}

void Engine::wait_all() {
  Wait(*core_, "wait_all").finish_all(core_->barrier());
  const auto [earliest, count] = core_->failures.take_unreported(core_->barrier());
  if (count == 0) return;
  detail::stop_here_if_exiting();
  throw earliest.front()->error(count - 1);
}

Lease Engine::acquire(AccessList accesses, std::source_location site) {
  core_->check(accesses, "acquire");
  detail::Operation* op = nullptr;
  {
    Wait wait(*core_, "acquire");
    {
      const std::lock_guard lock(core_->order);
      if (!core_->ended) {
        begin(wait, accesses);
        op = &core_->push_lease(
            {accesses, detail::no_body(), {.name = "(lease)"}, site, detail::OpKind::lease});
      }
    }
    try {
      wait.finish();
    } catch (...) {
      if (op != nullptr) core_->withdraw(*op);
      throw;
    }
  }
  if (op == nullptr) {
    for (const Access& access : accesses) {
      if (access.mode() != Mode::overwrite)
        detail::report(*core_, core_->failures.of(*Internals::variable(access)));
    }
    return {};
  }
  if ((op->traits & detail::Operation::traced) != 0) op->event->start();
  if (const FailurePtr failure = detail::Failures::of_inputs(*op)) {
    core_->hand_over(core_->finish(*op));
    detail::report(*core_, failure);
  }
  op->phase = detail::Phase::open;
  return Internals::token<Lease>(core_->shared_from_this(), *op);
}

void Engine::clear_failure(const Var& var, std::source_location site) {
  core_->check({writes(var)}, "clear_failure");
  core_->push({{overwrites(var)},
               detail::no_body(),
               {.name = "clear_failure", .priority = INT_MAX},
               site,
               detail::OpKind::upkeep});
}

std::string Engine::explain(const Var& var) const {
  core_->check({writes(var)}, "explain");
  const Variable& state = *Internals::variable(var);
  std::string text =
      state.name.empty() ? "the variable " : "variable " + detail::quote(state.name) + ' ';
  {
    const std::lock_guard lock(core_->order);
    text += detail::explain(*core_, state.latest());
  }
  if (const FailurePtr failure = core_->failures.of(state)) {
    text += std::string("\nIt has failed: ") + failure->error().what();
  }
  return text;
}

void Engine::start_trace(const TraceOptions& options) {
  const std::lock_guard lock(core_->order);
  core_->tracer.start(options, core_->next_seq);
}

Trace Engine::stop_trace() {
  Core::OrderLock lock(core_->order);
  const std::shared_ptr<detail::Timeline> timeline = core_->tracer.stop();
  lock.unlock();
  timeline->close();
  return Internals::trace(timeline);
}

int Engine::threads() const noexcept { return core_->settings.bodies_at_once(); }

Engine& default_engine() {
  // Not a guarded static: a `fork` while another thread held the guard would hang the child.
  static constinit std::atomic<Engine*> shared = nullptr;
  Engine* engine = shared.load(std::memory_order_acquire);
  if (engine != nullptr) return *engine;
  auto made = std::make_unique<Engine>();
  return shared.compare_exchange_strong(engine, made.get()) ? *made.release() : *engine;
}

namespace detail {

Var make_var(Engine& engine, std::unique_ptr<Resource> resource) {
  if (Internals::core(engine).ended) {
    stop_here_if_exiting();
    throw Error("the engine has ended");
  }
  return Internals::make_var(engine, std::move(resource));
}

void require_wait(Engine& engine, AccessList accesses, std::string_view caller) {
  Core& core = Internals::core(engine);
  core.check(accesses, caller);
  Wait wait(core, caller);
  const std::lock_guard lock(core.order);
  begin(wait, accesses);
}

void set_interpreter(const Interpreter* interpreter) noexcept { Pause::interpreter = interpreter; }

void hold_back(Engine& engine, FunctionRef<bool(double)> over) {
  Internals::core(engine).hold_back(over, 1);
}

}  // namespace detail
}  // namespace plait
