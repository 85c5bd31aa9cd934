#pragma once

// How a `Task` runs as part of an operation. It is not part of the supported interface.

#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "plait/engine/context.h"
#include "plait/engine/error.h"
#include "plait/engine/value.h"

namespace plait {
template <class T>
class Task;
}  // namespace plait

namespace plait::detail {

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<plait::Task<T>> = true;

template <class T>
concept ForeignCoroutine =
    !is_task<T> && requires { typename std::coroutine_traits<T>::promise_type; };

template <class T>
inline constexpr bool is_value = false;
template <class T>
inline constexpr bool is_value<Value<T>> = true;

/// The frames of one operation. Only `resume` resumes them, when the engine runs that operation.
/// Whatever they await only wakes it.
class Coroutine {
 public:
  explicit Coroutine(const Context& context);
  Coroutine(const Coroutine&) = delete;
  Coroutine& operator=(const Coroutine&) = delete;
  ~Coroutine();

  /// The operation's context. Unlike the constructor's argument, it lasts as long as the operation.
  [[nodiscard]] Context& context() noexcept { return context_; }

  /// Has `resume` go on with this frame. It loops, so nested tasks take no stack.
  void transfer(std::coroutine_handle<> frame) noexcept {
    current_ = frame;
    transferred_ = true;
  }
  /// Runs until it suspends or ends. Returns whether it has ended.
  [[nodiscard]] bool resume();

  /// Call once for each suspension, from any thread. It may be destroyed before this returns.
  void wake() noexcept;
  /// For another library's awaiter: to resume this is to `wake`.
  [[nodiscard]] std::coroutine_handle<> relay();

 private:
  std::shared_ptr<Runtime> runtime_;
  Context context_;
  std::coroutine_handle<> current_;
  std::coroutine_handle<> relay_;
  bool transferred_ = false;
};

/// What the language would get from `co_await awaitable`.
template <class A>
decltype(auto) awaiter_of(A&& awaitable) {
  if constexpr (requires { std::forward<A>(awaitable).operator co_await(); }) {
    return std::forward<A>(awaitable).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); }) {
    return operator co_await(std::forward<A>(awaitable));
  } else {
    return static_cast<std::remove_reference_t<A>&>(awaitable);
  }
}

/// Another library's awaiter, which is given the relay in place of the task's own frame.
template <class A>
class Relayed {
 public:
  Relayed(A&& awaitable, Coroutine& coroutine)
      : awaiter_(awaiter_of(std::forward<A>(awaitable))), coroutine_(coroutine) {}

  bool await_ready() { return awaiter_.await_ready(); }
  auto await_suspend(std::coroutine_handle<> /*frame*/) {
    return awaiter_.await_suspend(coroutine_.relay());
  }
  decltype(auto) await_resume() { return awaiter_.await_resume(); }

 private:
  decltype(awaiter_of(std::declval<A>())) awaiter_;
  Coroutine& coroutine_;
};

class PromiseBase {
 public:
  /// It is to run next, and then `caller`, if not null.
  void start(std::coroutine_handle<> own, Coroutine& coroutine,
             std::coroutine_handle<> caller) noexcept {
    coroutine_ = &coroutine;
    caller_ = caller;
    coroutine.transfer(own);
  }

  [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }
  [[nodiscard]] std::suspend_always final_suspend() const noexcept {
    if (caller_) coroutine_->transfer(caller_);
    return {};
  }
  void unhandled_exception() noexcept { error_ = std::current_exception(); }

  template <class A>
  auto await_transform(A&& awaitable) {
    using Plain = std::remove_cvref_t<A>;
    if constexpr (is_task<Plain>) {
      return typename Plain::Nested{awaitable, *coroutine_};
    } else if constexpr (is_value<Plain>) {
      auto awaiter = std::forward<A>(awaitable).operator co_await();
      awaiter.task = coroutine_;
      return awaiter;
    } else {
      return Relayed<A>(std::forward<A>(awaitable), *coroutine_);
    }
  }

 protected:
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  Coroutine* coroutine_ = nullptr;
  std::coroutine_handle<> caller_;
  std::exception_ptr error_;
};

template <class T>
class Returns : public PromiseBase {
 public:
  template <std::convertible_to<T> U = T>
  void return_value(U&& value) {
    value_.emplace(std::forward<U>(value));
  }
  [[nodiscard]] T result() {
    rethrow();
    return std::move(*value_);
  }

 private:
  std::optional<T> value_;
};

template <>
class Returns<void> : public PromiseBase {
 public:
  void return_void() const noexcept {}
  void result() const { rethrow(); }
};

}  // namespace plait::detail
