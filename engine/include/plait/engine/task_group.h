#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <utility>

#include "plait/engine/body.h"
#include "plait/engine/context.h"

namespace plait {

/// Children of a running operation, for idle workers to share. They are part of that operation:
/// they have its accesses and its stop token, and take no place in the order. They may have groups
/// of their own, to any depth.
class TaskGroup {
 public:
  /// It must end before the operation does.
  explicit TaskGroup(const Context& context);
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  /// Waits too. A child's exception that no `wait` has thrown fails the operation.
  ~TaskGroup();

  /// Starts `child()` or `child(Context&)`. Its children may call this too.
  template <detail::SyncBody F>
  void run(F&& child) {
    static_assert(!detail::ReturnsTask<F>, "plait: a child cannot be a coroutine");
    detail::with_body<false>(std::forward<F>(child), [&](detail::Body erased) { start(erased); });
  }

  /// Returns when all its children have ended. Meanwhile it runs children of the same operation,
  /// and nothing else. If any threw, it rethrows the exception of the one that was started first.
  void wait();

 private:
  struct Child;
  void start(detail::Body body);
  void join() noexcept;

  detail::Children& children_;
  std::atomic<std::uint64_t> started_ = 0;
  std::atomic<std::uint64_t> ended_ = 0;
  std::uint64_t failed_child_ = 0;
  std::exception_ptr error_;
};

}  // namespace plait
