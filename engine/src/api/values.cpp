// What the templates of values and coroutines call.

#include <coroutine>
#include <exception>
#include <string>
#include <utility>

#include "runtime/scope.h"
#include "runtime/wait.h"

namespace plait::detail {
namespace {

Runtime& runtime_of(const Variable* var, std::string_view caller) {
  if (var == nullptr)
    throw Error(std::string(caller) + ": the value's handle is empty (never made, or moved from)");
  return *var->runtime;
}

/// A coroutine that only wakes another, each time that it is resumed.
struct Relay {
  struct promise_type {
    Relay get_return_object() noexcept {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }
    [[nodiscard]] std::suspend_always final_suspend() const noexcept { return {}; }
    void return_void() const noexcept {}
    void unhandled_exception() const noexcept { std::terminate(); }
  };
  std::coroutine_handle<> frame;
};

Relay make_relay(Coroutine* coroutine) {
  struct Wake : std::suspend_always {
    void await_suspend(std::coroutine_handle<> /*frame*/) const noexcept { target->wake(); }
    Coroutine* target;
  };
  Wake wake{{}, coroutine};
  for (;;) co_await wake;
}

}  // namespace

Var make_named_var(Pusher& pusher, std::string_view name, std::unique_ptr<Resource> resource) {
  return Internals::make_var(Internals::runtime(pusher).view(), name, std::move(resource));
}

void push_closure(Pusher& pusher, AccessList accesses, Body body, Calls calls,
                  const PushOptions& options, std::source_location site) {
  Runtime& runtime = Internals::runtime(pusher);
  Request request{accesses, body, options, site};
  if (calls == Calls::body_then_combine) {
    request.driver = &runtime.reductions();
    request.traits = Operation::reduces;
  } else if (calls == Calls::until_done) {
    request.driver = &runtime.coroutines();
    request.traits = Operation::suspends;
  }
  if (request.driver != nullptr && !options.device.is_cpu())
    throw Error("push: a body that reduces or returns a Task needs a CPU device");
  request.scope = Internals::scope(pusher);
  if (request.scope != nullptr) return push_in_scope(runtime, request);
  runtime.push(request);
}

void at_own_turn(const Access& access, std::string_view caller, bool quick,
                 FunctionRef<void()> use) {
  Variable* const var = Internals::variable(access);
  Runtime& runtime = runtime_of(var, caller);
  if (quick) {
    wait_until(runtime, access, caller, std::nullopt);
    const OrderLock lock(runtime.tracker().lock());
    if (runtime.is_ready(lock, access)) return use();
  }
  const Lease turn = acquire(runtime, {access}, caller, {});
  use();
}

bool Await::suspend(const Var& var, bool quick) {
  return runtime_of(Internals::variable(var), "co_await").awaits().add(*this, var, quick);
}

Coroutine::Coroutine(const Context& context)
    : runtime_(Internals::runtime(context).shared_from_this()),
      context_(Internals::context(*runtime_, Internals::operation(context))) {
  Internals::operation(context).notes.fetch_or(Operation::partway);
}

Coroutine::~Coroutine() {
  if (relay_) relay_.destroy();
}

bool Coroutine::resume() {
  do {
    transferred_ = false;
    current_.resume();
  } while (transferred_);
  if (!current_.done()) return false;
  Internals::operation(context_).notes.fetch_xor(Operation::partway);
  return true;
}

void Coroutine::wake() noexcept { fire(runtime_, Internals::operation(context_)); }

std::coroutine_handle<> Coroutine::relay() {
  if (!relay_) relay_ = make_relay(this).frame;
  return relay_;
}

}  // namespace plait::detail
