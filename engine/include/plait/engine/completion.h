#pragma once

#include <exception>
#include <memory>
#include <utility>

#include "plait/engine/context.h"

namespace plait {

class SharedCompletion;

/// Ends an async operation, from any thread. It takes effect once and then holds nothing. Dropping
/// it unfired fails the operation. After the engine has ended, firing it changes no result, and
/// only frees the closure and the variables, whose memory its holder may have been using until
/// then.
class Completion {
 public:
  Completion() noexcept = default;
  Completion(Completion&&) noexcept = default;
  Completion& operator=(Completion other) noexcept {
    runtime_.swap(other.runtime_);
    std::swap(op_, other.op_);
    return *this;
  }
  ~Completion();

  /// Reports success.
  void operator()() noexcept;
  /// Reports failure.
  void fail(std::exception_ptr cause) noexcept;
  /// Whether it has yet to fire.
  explicit operator bool() const noexcept { return runtime_ != nullptr; }

  /// A copyable form, for interfaces that take a `std::function`.
  [[nodiscard]] SharedCompletion share() &&;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::Runtime> runtime_;
  detail::Operation* op_ = nullptr;
};

/// Copies of one `Completion`. The first to fire takes effect, whatever threads they fire on;
/// dropping them all unfired fails the operation.
class SharedCompletion {
 public:
  void operator()() const noexcept { take()(); }
  void fail(std::exception_ptr cause) const noexcept { take().fail(std::move(cause)); }

 private:
  friend class Completion;
  struct State;
  explicit SharedCompletion(std::shared_ptr<State> state) noexcept : state_(std::move(state)) {}
  [[nodiscard]] Completion take() const noexcept;

  std::shared_ptr<State> state_;
};

}  // namespace plait
