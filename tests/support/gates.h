#pragma once

// Ways for a test to force an order, and to see what a wait throws.

#include <plait/engine.h>

#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace plait::testing {

/// An async operation that stays open until the test says, without taking up a thread.
class Gate {
 public:
  /// Returns once its body has run.
  Gate(Engine& engine, AccessList accesses, const PushOptions& options = {.name = "gate"}) {
    std::promise<Completion> promise;
    std::future<Completion> future = promise.get_future();
    engine.push_async(
        accesses,
        [kept = std::move(promise)](Completion done) mutable { kept.set_value(std::move(done)); },
        options);
    done_ = future.get();
  }

  void open() { done_(); }
  void fail(const std::string& why) {
    done_.fail(std::make_exception_ptr(std::runtime_error(why)));
  }

 private:
  Completion done_;
};

/// A body that takes up a thread until the test says.
class Occupant {
 public:
  /// Returns once it is running.
  explicit Occupant(Engine& engine, AccessList accesses = {},
                    const PushOptions& options = {.name = "occupant"}) {
    std::promise<void> started;
    const std::future<void> running = started.get_future();
    engine.push(
        accesses,
        [signal = std::move(started), leave = leave_.get_future()]() mutable {
          signal.set_value();
          leave.wait();
        },
        options);
    running.wait();
  }

  void leave() { leave_.set_value(); }

 private:
  std::promise<void> leave_;
};

/// The message of the `E` that `call` throws, or "nothing was thrown".
template <class E = Error>
std::string thrown_by(const auto& call) {
  try {
    call();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// A body that throws `std::runtime_error(why)`.
inline auto fails(const char* why) {
  return [why] { throw std::runtime_error(why); };
}

/// Calls a function when it is destroyed, unless it was moved from.
template <class F>
class OnDestroy {
 public:
  explicit OnDestroy(F call) : call_(std::move(call)) {}
  OnDestroy(OnDestroy&& other) noexcept : call_(std::move(other.call_)) { other.call_.reset(); }
  ~OnDestroy() {
    if (call_) (*call_)();
  }

 private:
  std::optional<F> call_;
};

}  // namespace plait::testing
