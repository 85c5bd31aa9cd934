#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>

#include "plait/engine/body.h"
#include "plait/engine/completion.h"
#include "plait/engine/context.h"
#include "plait/engine/error.h"
#include "plait/engine/graph.h"
#include "plait/engine/lease.h"
#include "plait/engine/options.h"
#include "plait/engine/stats.h"
#include "plait/engine/trace.h"
#include "plait/engine/var.h"

namespace plait {

/// Runs operations in parallel, with the result of running them one by one in push order.
///
/// Any thread may call any member, operations too. A compute body may run on any thread that
/// pushes or waits, so it must not wait for such a thread or take a lock that it holds.
class Engine {
 public:
  Engine() : Engine(EngineOptions{}) {}
  /// Throws `Error` for a bad option or environment variable.
  explicit Engine(const EngineOptions& options);
  Engine(const volatile Engine&) = delete;  // Volatile, or `Engine engine({})` would be ambiguous.
  Engine& operator=(const Engine&) = delete;
  /// Finishes the work that can run, fails what awaits an open completion or a lease, and prints
  /// the failures that no wait has reported.
  ~Engine();

  /// Compare engines so, and not by address: `Array::engine` gives a view of its engine.
  bool operator==(const Engine& other) const noexcept { return runtime_ == other.runtime_; }

  /// Makes a variable.
  [[nodiscard]] Var var(std::string_view name = {}) { return make_var(name, nullptr); }

  /// Makes a variable whose `release` runs once, after its last handle and its last operation, on
  /// any thread. It may push but not wait.
  template <std::invocable F>
  [[nodiscard]] Var var(std::string_view name, F release) {
    struct Callback final : detail::Resource {
      explicit Callback(F&& f) : callback(std::move(f)) {}
      void release() override { callback(); }
      F callback;
    };
    return make_var(name, std::make_unique<Callback>(std::move(release)));
  }

  /// Appends an operation whose body is `body()` or `body(Context&)`. If it throws (`Error` for an
  /// empty or foreign variable or a bad option, or `std::bad_alloc`), nothing was pushed.
  template <detail::SyncBody F>
  void push(AccessList accesses, F&& body, const PushOptions& options = {},
            std::source_location site = std::source_location::current()) {
    detail::with_body<false>(std::forward<F>(body),
                             [&](detail::Body erased) { submit(accesses, erased, options, site); });
  }

  /// As `push`, for `body(Completion)` or `body(Context&, Completion)`. The operation ends once the
  /// body has returned and the completion has fired or been dropped.
  template <detail::AsyncBody F>
  void push_async(AccessList accesses, F&& body, const PushOptions& options = {},
                  std::source_location site = std::source_location::current()) {
    detail::with_body<true>(std::forward<F>(body),
                            [&](detail::Body erased) { submit(accesses, erased, options, site); });
  }

  /// Waits until every earlier operation that names `var` has ended and its closure is destroyed.
  /// Throws `OpError` if `var` has failed. Throws `Error` in a compute body, or if the wait depends
  /// on the caller's own operation or lease.
  void wait(const Var& var);

  /// As `wait`, but returns false after `timeout`, and runs no body itself.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(const Var& var, std::chrono::duration<Rep, Period> timeout) {
    return wait_seconds(var, std::chrono::duration<double>(timeout).count());
  }

  /// Waits for earlier operations, all that they push and the release callbacks that they trigger.
  /// Throws the earliest failure that no wait has reported, after which all count as reported.
  void wait_all();

  /// Waits for the caller's own turn at the variables. Throws as `wait` does.
  Lease acquire(AccessList accesses, std::source_location site = std::source_location::current());

  /// Heals `var`, in push order, keeping its contents.
  void clear_failure(const Var& var, std::source_location site = std::source_location::current());

  /// Says what `var` is waiting for, down to the running body, open completion or lease.
  [[nodiscard]] std::string explain(const Var& var) const;

  /// Starts to record operations. Throws `Error` if a trace that it started is still running.
  void start_trace(const TraceOptions& options = {});
  /// Ends the trace, without waiting. Throws `Error` if none is running.
  [[nodiscard]] Trace stop_trace();

  /// What its scheduler has done so far. Never waits.
  [[nodiscard]] EngineStats stats() const noexcept;

  /// How many compute bodies it runs at once, unless the host limits oneTBB to fewer. See
  /// `EngineOptions`.
  [[nodiscard]] int threads() const noexcept;

 private:
  friend struct detail::Internals;
  Engine(std::nullptr_t, detail::Runtime* runtime) noexcept : runtime_(runtime) {}

  Var make_var(std::string_view name, std::unique_ptr<detail::Resource> resource);
  void submit(AccessList accesses, detail::Body body, const PushOptions& options,
              std::source_location site);
  bool wait_seconds(const Var& var, double seconds);

  std::shared_ptr<detail::Runtime> owned_;  // Null in the view that `detail::engine_of` returns.
  detail::Runtime* runtime_;
};

/// The process's shared engine, made on first use. It ends at exit.
Engine& default_engine();

}  // namespace plait
