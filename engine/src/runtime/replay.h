#pragma once

#include <cstddef>
#include <cstdint>

#include "deps/compiled_graph.h"
#include "runtime/runtime.h"

namespace plait::detail {

/// What a `Graph` owns: its operations, and the way in which they run.
///
/// A run is one operation that names all the graph's variables. When its turn comes, it gives the
/// nodes to their executors like pushed operations, a stretch at a time, and waits for the last.
class Replay final : public Resource, private OperationDriver {
 public:
  explicit Replay(Runtime& runtime) noexcept : runtime_(runtime) {}
  ~Replay() override;

  void add(AccessList accesses, Body body, const PushOptions& options, std::source_location site);
  /// `own` is the variable that owns this, and orders the runs. `result` may be empty.
  void push_run(const Var& own, const Var& result, const std::stop_token& stop,
                std::source_location site);
  [[nodiscard]] std::vector<Access> outputs() const { return graph_.outputs(); }

 private:
  void draft_node(const Request& request);
  JobList drive(Operation& run, RunContext& context) noexcept override;
  /// Returns whether the compute executor must be flushed.
  [[nodiscard]] bool feed(const OrderLock& lock, Operation& run) noexcept PLAIT_ORDERED;

  Runtime& runtime_;
  CompiledGraph graph_;
  std::size_t fed_ = 0;  ///< How many nodes the run that has begun has given out.
};

}  // namespace plait::detail
