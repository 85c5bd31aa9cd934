#pragma once

#include <cstddef>
#include <cstdint>

#include "deps/compiled_graph.h"
#include "runtime/runtime.h"

namespace plait::detail {

/// What a `Graph` owns: its operations, and the way in which they run.
///
/// A run is one operation that names all the graph's variables. When its turn comes, it links the
/// nodes like pushed operations, and waits for the last.
///
/// Tiny nodes cost less than that. So a run of plain compute nodes starts as a *batch*: one task
/// that runs them in the recorded order, with no look at their predecessors. The run stays queued
/// meanwhile, and links the rest if the batch finds them slow, or is stuck in one.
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
  static constexpr std::size_t not_started = SIZE_MAX;
  enum class Step : std::uint8_t { begin, feed, watch, end };

  [[nodiscard]] CompiledGraph::Draft draft_node(const OrderLock& lock,
                                                const Request& request) PLAIT_ORDERED;
  TaskList drive(Operation& op, RunContext& context) noexcept override;
  TaskList begin(Operation& run, const RunContext& context) noexcept;
  TaskList run_batch(Operation& batch, RunContext& context) noexcept;
  TaskList watch(Operation& run, const RunContext& context) noexcept;
  TaskList link_from(std::size_t first, Operation& run, const RunContext& context) noexcept;
  TaskList feed(Operation& run) noexcept;
  void open_from(std::size_t first, Operation& run) noexcept;
  void await_end(Operation& run) noexcept PLAIT_ORDERED;
  void open(Operation& node, std::uint64_t seq) const noexcept;

  Runtime& runtime_;
  CompiledGraph graph_;
  /// Whether a run may start as a batch: all nodes are ordinary compute work of one device.
  bool plain_ = runtime_.settings().bodies_at_once() > 1;
  Device device_;

  // Of the run that has begun.
  Step step_ = Step::begin;
  std::uint64_t first_seq_ = 0;
  std::uint64_t origin_ = 0;
  std::size_t fed_ = 0;
  alignas(apart) Atomic<std::size_t> batch_at_ = not_started;  ///< The last node that it began.
  Atomic<bool> taken_over_ = false;
};

}  // namespace plait::detail
