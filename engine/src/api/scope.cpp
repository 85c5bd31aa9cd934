#include "plait/engine/scope.h"

#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "base/text.h"
#include "plait/engine/detail/extension.h"
#include "runtime/call_frame.h"
#include "runtime/scope.h"

namespace plait {

using detail::Internals;

Scope::Scope(Engine& engine, const ScopeOptions& options)
    : exceptions_(std::uncaught_exceptions()) {
  if (!detail::CallFrame::may_wait()) {
    throw Error(
        "Scope: its end must wait, which only a body on the blocking lane can; in a compute body, "
        "use a TaskGroup");
  }
  auto state = std::make_unique<detail::ScopeState>(options.limit);
  runtime_ = &Internals::runtime(engine);
  scope_ = state.get();
  var_ = Internals::make_var(engine, "(scope)", std::move(state));
  scope_->set_var(*Internals::variable(var_));
}

Scope::~Scope() {
  if (!var_) return;
  if (std::uncaught_exceptions() > exceptions_) cancel();
  try {
    // A scope with nothing pending may end anywhere, as when a closure held it.
    if (detail::CallFrame::may_wait() || is_pending(*runtime_, *scope_))
      join(*runtime_, *scope_, "~Scope");
  } catch (...) {
    cancel();
    detail::warn(detail::message_of(std::current_exception()));
    join_each(*runtime_, *scope_);
  }
  report_late_failures(*runtime_, *scope_);
}

void Scope::wait() {
  join(*runtime_, *scope_, "Scope::wait");
  report(*runtime_, *scope_);
}

void Scope::cancel() noexcept { scope_->cancel(); }

void detail::require_healthy(Scope& scope) {
  require_healthy(Internals::runtime(scope), *Internals::scope(scope));
}

void detail::join(Scope& scope) {
  join(Internals::runtime(scope), *Internals::scope(scope), "Scope::wait");
  report_late_failures(Internals::runtime(scope), *Internals::scope(scope));
}

void detail::detach(Scope& scope) noexcept { Internals::var(scope) = {}; }

}  // namespace plait
