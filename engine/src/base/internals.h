#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "plait/engine.h"
#include "plait/engine/detail/partition.h"

namespace plait::detail {

/// The private parts of the public types.
struct Internals {
  static Runtime& runtime(const Pusher& pusher) noexcept { return *pusher.runtime_; }
  static ScopeState* scope(const Pusher& pusher) noexcept { return pusher.scope_; }
  static Var& var(Scope& scope) noexcept { return scope.var_; }
  static Engine view(Runtime* runtime) noexcept { return {nullptr, runtime}; }

  static Variable* variable(const Var& var) noexcept { return var.state_; }
  static Variable* variable(const Access& access) noexcept { return access.var_; }
  static std::uint8_t flags(const Access& access) noexcept { return access.flags_; }
  static std::uint64_t extent(const Access& access) noexcept {
    return std::uint64_t{access.extent_high_} << 32U | access.extent_low_;
  }
  static Access access(Variable& var, Mode mode, std::uint64_t extent = 0) noexcept {
    Access access;
    access.var_ = &var;
    access.mode_ = mode;
    access.extent_high_ = static_cast<std::uint16_t>(extent >> 32U);
    access.extent_low_ = static_cast<std::uint32_t>(extent);
    return access;
  }
  /// `access`, widened to all of `whole`.
  static Access widened(Access access, Variable& whole) noexcept {
    access.var_ = &whole;
    if (access.mode_ == Mode::overwrite) access.mode_ = Mode::write;
    return access;
  }
  static Parts*& parts(Partition& partition) noexcept { return partition.parts_; }
  static Parts& parts(const Partition& partition) noexcept { return *partition.parts_; }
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
