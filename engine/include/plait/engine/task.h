#pragma once

#include <coroutine>
#include <utility>

#include "plait/engine/coroutine.h"
#include "plait/engine/error.h"

namespace plait {

namespace detail {
template <class Returned>
class Outcome;
}  // namespace detail

/// The return type of a body that is a coroutine. Its operation keeps its accesses, closure,
/// arguments and `Context` until `co_return`, but holds no thread while it is suspended. It always
/// goes on in its own lane.
///
/// It may await a `Value`, another library's awaitable, or a `Task` that has not started, which
/// then runs as part of the same operation.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Returns<T> {
    Task get_return_object() noexcept { return Task(Frame::from_promise(*this)); }
  };

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Task& operator=(Task other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

 private:
  friend class detail::PromiseBase;
  friend class detail::Outcome<Task>;
  using Frame = std::coroutine_handle<promise_type>;

  struct Nested {
    [[nodiscard]] bool await_ready() const noexcept { return false; }
    void await_suspend(std::coroutine_handle<> caller) const { task.start(coroutine, caller); }
    T await_resume() const { return task.result(); }

    const Task& task;
    detail::Coroutine& coroutine;
  };

  explicit Task(Frame frame) noexcept : frame_(frame) {}

  void start(detail::Coroutine& coroutine, std::coroutine_handle<> caller) const {
    if (!frame_ || frame_.done()) throw Error("co_await: this Task has run, or was moved from");
    frame_.promise().start(frame_, coroutine, caller);
  }
  [[nodiscard]] T result() const { return frame_.promise().result(); }

  Frame frame_;
};

}  // namespace plait
