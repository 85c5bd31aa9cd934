#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "operation.h"
#include "plait/engine/var.h"

namespace plait::detail {

struct Request;

/// A graph's operations: records that keep their closures and their lists from run to run.
///
/// A run is one operation that names all the graph's variables. When its turn comes it queues a
/// stretch of the nodes and then itself behind them, and so on, until it can wait for the last
/// node.
class Recording final : public Resource {
 public:
  explicit Recording(Core& engine) noexcept : core(engine) {}
  ~Recording() override;

  void add(const Request& request);
  /// Ends the recording, the first time. Returns the accesses of a run.
  [[nodiscard]] const std::vector<Access>& seal(const Var& own);

  /// Whether `run` has begun. Needs the order lock.
  [[nodiscard]] bool is_running(const Operation& run) const noexcept { return run_seq == run.seq; }

  Core& core;
  std::vector<Operation*> nodes;  ///< Once sealed, the last one comes after all the others.

  // The latest run to begin. Written under the order lock.
  std::uint64_t run_seq = 0;
  std::uint64_t origin = 0;
  std::size_t fed = 0;

 private:
  struct History {
    Var handle;
    Operation* writer = nullptr;
    std::vector<Operation*> readers;
  };
  struct Discard {
    Pool* pool;
    void operator()(Operation* node) const noexcept {
      node->clear(*pool);
      std::destroy_at(node);
    }
  };
  using NewNode = std::unique_ptr<Operation, Discard>;
  NewNode new_node(const Request& request);

  Pool pool_;
  std::pmr::monotonic_buffer_resource records_;
  std::unordered_map<Variable*, History> histories_;
  std::mutex sealing_;
  std::vector<Access> accesses_;
};

/// The number of the push from outside that led to a pending operation.
[[nodiscard]] inline std::uint64_t origin_of(const Operation& op) noexcept {
  return op.kind == OpKind::node ? op.recording->origin : op.origin;
}

}  // namespace plait::detail
