#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "plait/engine/body.h"
#include "plait/engine/completion.h"
#include "plait/engine/context.h"
#include "plait/engine/error.h"
#include "plait/engine/graph.h"
#include "plait/engine/lease.h"
#include "plait/engine/options.h"
#include "plait/engine/pusher.h"
#include "plait/engine/ranges.h"
#include "plait/engine/scope.h"
#include "plait/engine/stats.h"
#include "plait/engine/task.h"
#include "plait/engine/task_group.h"
#include "plait/engine/trace.h"
#include "plait/engine/value.h"
#include "plait/engine/var.h"

namespace plait {

/// Runs operations in parallel, with the result of running them one by one in push order.
///
/// Its base has `push`, `push_async` and `submit`. Any thread may call any member, operations too.
/// A compute body may run on any thread that pushes or waits, so it must not wait for such a thread
/// or take a lock that it holds.
class Engine : public detail::Pusher {
 public:
  Engine() : Engine(EngineOptions{}) {}
  /// Throws `Error` for a bad option or environment variable.
  explicit Engine(const EngineOptions& options);
  Engine(const volatile Engine&) = delete;  // Volatile, or `Engine engine({})` would be ambiguous.
  Engine& operator=(const Engine&) = delete;
  /// Finishes the work that can run, fails what awaits an open completion or a lease, and prints
  /// the failures that no wait has reported.
  ~Engine();

  /// Use this, and not addresses, to compare engines: `Array::engine` gives a view of its engine.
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

  /// Makes a variable that owns `initial`.
  template <class T>
  [[nodiscard]] Value<T> value(T initial, std::string_view name = {}) {
    Value<T> made = detail::make_empty_value<T>(*this, name);
    detail::Values::cell(made)->data.emplace(std::move(initial));
    return made;
  }

  /// Waits until every earlier operation that names `var` has ended and its closure is destroyed.
  /// Throws `OpError` if `var` has failed. Throws `Error` in a compute body, or if the wait depends
  /// on the caller's own operation or lease.
  void wait(const Var& var) { wait_turn(writes(var)); }

  /// Waits as `wait` does, but returns false after `timeout`. Runs only main-thread bodies.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(const Var& var, std::chrono::duration<Rep, Period> timeout) {
    return wait_seconds(writes(var), std::chrono::duration<double>(timeout).count());
  }

  /// Waits for earlier operations, all that they push and the release callbacks that they trigger.
  /// Throws the earliest failure that no wait has reported, after which all count as reported.
  void wait_all();

  /// Waits as `wait_all` does, but returns false after `timeout`. Runs only main-thread bodies.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_all_for(std::chrono::duration<Rep, Period> timeout) {
    return wait_all_seconds(std::chrono::duration<double>(timeout).count());
  }

  /// Waits for the caller's own turn at the variables. Throws as `wait` does.
  Lease acquire(AccessList accesses, Site site = Site::current());

  /// Heals `var`, in push order, keeping its contents.
  void clear_failure(const Var& var, Site site = Site::current()) { heal(overwrites(var), site); }

  // Overloads for an array. A view of a tiled array means the tiles that the view touches.
  void wait(const detail::View auto& view) { wait_turn(access_of(view, Mode::write)); }
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(const detail::View auto& view,
                              std::chrono::duration<Rep, Period> timeout) {
    return wait_seconds(access_of(view, Mode::write),
                        std::chrono::duration<double>(timeout).count());
  }
  void clear_failure(const detail::View auto& view, Site site = Site::current()) {
    heal(access_of(view, Mode::overwrite), site);
  }

  /// Runs the operations of `Lane::main_thread` that are ready, and those that become so meanwhile
  /// and were pushed before this call. Returns how many. Throws `Error` on another thread, or in a
  /// body.
  std::size_t run_main_thread();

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
  /// How many values `Context::worker` may have. It allows for all 64 devices at once, but threads
  /// take the lowest that are free.
  [[nodiscard]] int workers() const noexcept;

 private:
  friend struct detail::Internals;
  Engine(std::nullptr_t, detail::Runtime* runtime) noexcept { runtime_ = runtime; }

  Var make_var(std::string_view name, std::unique_ptr<detail::Resource> resource);
  void wait_turn(const Access& access);
  void heal(const Access& access, Site site);
  bool wait_seconds(const Access& access, double seconds);
  bool wait_all_seconds(double seconds);

  std::shared_ptr<detail::Runtime> owned_;  // Null in the view that `detail::engine_of` returns.
};

/// The process's shared engine, made on first use. It ends at exit.
Engine& default_engine();

}  // namespace plait
