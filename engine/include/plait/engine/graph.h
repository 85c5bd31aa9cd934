#pragma once

#include <cstddef>
#include <source_location>
#include <stop_token>
#include <utility>

#include "plait/engine/body.h"
#include "plait/engine/options.h"
#include "plait/engine/value.h"
#include "plait/engine/var.h"

namespace plait {

class Engine;

namespace detail {
class Replay;
}

/// Operations that are recorded once and run many times, with their dependencies resolved once.
///
/// A run takes its place in the push order like one operation that names all the graph's
/// variables. Inside it, order and failures follow the data as if each operation were pushed. Runs
/// of one graph never overlap. The graph keeps its variables and closures until it is dropped and
/// its last run has ended.
class Graph {
 public:
  explicit Graph(Engine& engine);
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;
  ~Graph() = default;

  /// Records an operation, with the arguments of `Engine::push`. Throws once the graph has run.
  template <detail::SyncBody F>
  void add(AccessList accesses, F&& body, const PushOptions& options = {},
           std::source_location site = std::source_location::current()) {
    static_assert(!detail::ReturnsTask<F>, "plait: a graph's body cannot be a coroutine");
    detail::with_body<false>(std::forward<F>(body),
                             [&](detail::Body erased) { record(accesses, erased, options, site); });
  }

  /// Pushes one run, without waiting for it. Any thread may call it.
  void run(std::source_location site = std::source_location::current());
  /// Pushes one run, and returns a value that has the run's earliest failure. Once a stop is
  /// requested, the run's operations that have not started fail with `Cancelled`. A body that has a
  /// token of its own sees `stop` only by polling.
  Value<void> submit(const std::stop_token& stop = {},
                     std::source_location site = std::source_location::current());

  /// Heals every variable that the graph modifies, as `Engine::clear_failure` does.
  void clear_failure(std::source_location site = std::source_location::current());

 private:
  void record(AccessList accesses, detail::Body body, const PushOptions& options,
              std::source_location site);
  [[nodiscard]] detail::Replay& replay() const;

  Var var_;  // Owns the recording, and orders the runs.
};

}  // namespace plait
