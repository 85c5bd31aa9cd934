#pragma once

// The observer of operations. Each hook tests one bit unless a trace is running.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "deps/variable.h"
#include "plait/engine/trace.h"
#include "platform/cycles.h"
#include "platform/thread.h"
#include "trace/timeline.h"

namespace plait::detail {

/// What is recorded of a `TraceSlice`. Its times are cycle counts.
struct SliceEntry {
  SliceKind kind;
  std::uint32_t thread;
  std::uint64_t started, ended;
  std::int64_t begin, end;
  SliceEntry* next;
};

/// What is recorded of an operation. Its times are cycle counts.
struct TraceEntry {
  TraceEntry() = default;
  TraceEntry(const TraceEntry&) = delete;
  TraceEntry& operator=(const TraceEntry&) = delete;
  ~TraceEntry() {
    for (SliceEntry* slice = slices; slice != nullptr;) delete std::exchange(slice, slice->next);
  }

  // At its push, under the order lock.
  std::uint64_t seq = 0;
  std::uint64_t pushed = 0;
  std::uint32_t name_end = 0, predecessors_end = 0;  ///< In its chunk's lists.
  std::uint8_t device = 0;
  Lane lane = Lane::compute;
  OpKind kind = OpKind::body;
  bool reduces = false;

  // By whoever runs it. Its end publishes these.
  bool failed = false;
  std::uint32_t thread = 0;
  std::uint64_t started = 0, returned = 0;
  std::size_t memory = 0;
  /// A lease's holder's `thread_time`: at the start, and then what it used.
  std::chrono::nanoseconds holder_time{};
  std::atomic<SliceEntry*> slices = nullptr;  ///< Owned.
  std::atomic<std::uint64_t> ended = 0;
};

inline void trace_start(Operation& op) noexcept {
  if (!op.has(Operation::traced)) return;
  op.trace_entry->thread = static_cast<std::uint32_t>(thread_number());
  op.trace_entry->started = cycle_count();
  if (op.kind == OpKind::lease) op.trace_entry->holder_time = thread_time();
}
/// Call when the body has returned, but `op` stays pending.
inline void trace_return(Operation& op) noexcept {
  if (op.has(Operation::traced)) op.trace_entry->returned = cycle_count();
}
void record_end(Operation& op, bool failed) noexcept;
inline void trace_end(Operation& op, bool failed) noexcept {
  if (op.has(Operation::traced)) record_end(op, failed);
}

/// Records operations for the traces that `start_trace` and `PLAIT_TRACE` ask for.
class Recorder {
 public:
  /// These bound an entry's size.
  static constexpr std::size_t longest_name = 200, most_predecessors = 64;
  enum Kind : std::uint8_t { asked_for, whole_life };

  /// Entries in push order, which stay in place for their operations to write to.
  struct Chunk {
    std::array<TraceEntry, 512> entries;
    std::size_t size = 0;
    std::string names;
    std::vector<std::uint64_t> predecessors;
  };
  /// One trace: the first `size` entries of its chunks.
  struct Session {
    /// Keeps the operations that had ended by `stop`.
    [[nodiscard]] Timeline timeline(int threads) const;

    std::size_t limit = 0;
    std::uint64_t first_seq = 0;
    std::size_t size = 0;
    std::size_t left_out = 0;
    bool lacks_slices = false;
    Clock::time_point start = Clock::now(), stop = {};
    std::uint64_t start_cycles = cycle_count(), stop_cycles = 0;
    std::vector<std::shared_ptr<Chunk>> chunks = {};
  };

  [[nodiscard]] bool on() const noexcept PLAIT_ORDERED { return on_; }
  /// `start` throws `Error` if a trace of this kind is running, and `stop` if none is.
  void start(Kind kind, const TraceOptions& options, std::uint64_t next_seq) PLAIT_ORDERED;
  [[nodiscard]] Session stop(Kind kind) PLAIT_ORDERED;
  [[nodiscard]] bool running(Kind kind) const noexcept PLAIT_ORDERED {
    return sessions_[kind].has_value();
  }
  /// Frees the chunks that no trace and no pending operation needs.
  void trim() noexcept PLAIT_ORDERED;
  /// Drops the traces, in the child of a `fork`.
  void forget() noexcept PLAIT_ORDERED;

  /// Call just before `op` is committed, and `on_commit` just after. If `replaced` is not null,
  /// `op` is ordered as that use would be.
  void on_push(Operation& op, const Use* replaced = nullptr) PLAIT_ORDERED {
    if (on_) [[unlikely]]
      record_push(op, replaced);
  }
  static void on_commit(Operation& op) noexcept {
    if (op.has(Operation::traced)) op.trace_entry->seq = op.seq;
  }
  /// Call when a graph's nodes have been opened for `run`, before any starts.
  void on_graph_run(Operation& run, std::span<Operation* const> nodes) noexcept PLAIT_ORDERED;
  /// For any thread that works for the traced `op`, before that ends.
  void add_slice(Operation& op, const SliceEntry& slice) noexcept;

 private:
  /// Marks the number of a predecessor whose `Edge` is late.
  static constexpr std::uint64_t late_bit = std::uint64_t{1} << 63U;

  [[nodiscard]] std::span<const std::uint64_t> listed_for(const Operation& op) const PLAIT_ORDERED;
  void record_push(Operation& op, const Use* replaced) PLAIT_ORDERED;
  /// Gives `op` an entry, with the predecessors in `earlier_`, unless every trace is at its limit.
  void record(Operation& op, std::string_view name) PLAIT_ORDERED;

  bool on_ PLAIT_GUARDED_BY(order_lock) = false;
  std::array<std::optional<Session>, 2> sessions_ PLAIT_GUARDED_BY(order_lock);
  std::vector<std::shared_ptr<Chunk>> chunks_ PLAIT_GUARDED_BY(order_lock);
  Chunk* filling_ PLAIT_GUARDED_BY(order_lock) = nullptr;
  std::vector<std::uint64_t> earlier_ PLAIT_GUARDED_BY(order_lock);
  std::atomic<std::int64_t> slices_left_ = 0;  ///< Negative once one has been left out.
};

/// While it lives, the calling thread works for an operation, which cannot end.
class TracedSlice {
 public:
  TracedSlice(Recorder& recorder, Operation& op, SliceKind kind, std::int64_t begin = 0,
              std::int64_t end = 0) noexcept
      : recorder_(recorder), op_(op), kind_(kind), begin_(begin), end_(end) {}
  TracedSlice(const TracedSlice&) = delete;
  TracedSlice& operator=(const TracedSlice&) = delete;
  ~TracedSlice() {
    if (!op_.has(Operation::traced)) return;
    const auto thread = static_cast<std::uint32_t>(thread_number());
    recorder_.add_slice(op_, {kind_, thread, started_, cycle_count(), begin_, end_, nullptr});
  }

 private:
  Recorder& recorder_;
  Operation& op_;
  SliceKind kind_;
  std::int64_t begin_, end_;
  std::uint64_t started_ = op_.has(Operation::traced) ? cycle_count() : 0;
};

}  // namespace plait::detail
