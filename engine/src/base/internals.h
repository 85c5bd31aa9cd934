#pragma once

#include <memory>
#include <utility>

#include "plait/engine.h"

namespace plait::detail {

/// The private parts of the public types.
struct Internals {
  static Runtime& runtime(const Engine& engine) noexcept { return *engine.runtime_; }
  static Engine view(Runtime* runtime) noexcept { return {nullptr, runtime}; }

  static Variable* variable(const Var& var) noexcept { return var.state_; }
  static Variable* variable(const Access& access) noexcept { return access.var_; }
  static std::uint8_t flags(const Access& access) noexcept { return access.flags_; }
  static Var make_var(Engine& engine, std::string_view name, std::unique_ptr<Resource> resource) {
    return engine.make_var(name, std::move(resource));
  }
  static Var adopt(Variable* state) noexcept {
    Var var;
    var.state_ = state;
    return var;
  }

  static Context context(Runtime& runtime, Operation& op) noexcept { return {runtime, op}; }
  static Runtime& runtime(const Context& context) noexcept { return *context.runtime_; }
  static Operation& operation(const Context& context) noexcept { return *context.op_; }

  /// A `Completion` or a `Lease`.
  template <class Token>
  static Token token(std::shared_ptr<Runtime> runtime, Operation& op) noexcept {
    Token token;
    token.runtime_ = std::move(runtime);
    token.op_ = &op;
    return token;
  }
  static Trace trace(std::shared_ptr<const Timeline> timeline) noexcept {
    return Trace(std::move(timeline));
  }
};

}  // namespace plait::detail
