#pragma once

#include <cstdint>
#include <exception>
#include <stop_token>
#include <string_view>

#include "plait/engine/function_ref.h"
#include "plait/engine/options.h"
#include "plait/engine/var.h"

namespace plait {

namespace detail {
class Runtime;
struct Operation;
}  // namespace detail

/// What a running body knows of its operation. It ends when the body returns, or its `Task` does.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() = default;

  [[nodiscard]] std::string_view name() const noexcept;
  [[nodiscard]] Device device() const noexcept;
  /// On a CUDA device, the `CUstream` or `cudaStream_t` that the body queues its work on. The
  /// operation ends when the device has done that work. Throws `Error` on a CPU device.
  [[nodiscard]] void* stream() const;

  /// The token that the operation, or its graph's run, was pushed with. To give up, throw
  /// `Cancelled`.
  [[nodiscard]] const std::stop_token& stop_token() const noexcept;
  [[nodiscard]] bool stop_requested() const noexcept { return stop_token().stop_requested(); }

  /// In an `always` operation, the `OpError` of its earliest failed input; otherwise null. To
  /// throw it, or give it to a completion, passes that failure on as a skipped operation would.
  [[nodiscard]] std::exception_ptr failure() const;
  /// Returns `failure()`, which then counts as reported, as if a wait had thrown it.
  std::exception_ptr take_failure() const;

  /// An index below `Engine::workers()` that no other running thread has, for per-thread state. It
  /// may change at a `co_await`. Throws `Error` outside the compute lane of a CPU device.
  [[nodiscard]] int worker() const;

  /// Calls `body(begin, end)` on pieces of [0, count), here and on idle workers, and returns when
  /// all are done. Pieces start at multiples of `grain` and are `grain` long, but for the last, so
  /// they do not depend on the thread count. This thread runs nothing else meanwhile, so it may
  /// hold a lock. The first exception stops the loop and is rethrown here.
  void parallel_for(std::int64_t count, std::int64_t grain,
                    detail::FunctionRef<void(std::int64_t, std::int64_t)> body) const;

 private:
  friend class TaskGroup;
  friend struct detail::Internals;
  Context(detail::Runtime& runtime, detail::Operation& op) noexcept
      : runtime_(&runtime), op_(&op) {}

  detail::Runtime* runtime_;
  detail::Operation* op_;
};

}  // namespace plait
