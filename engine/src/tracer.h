#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "operation.h"
#include "plait/engine/trace.h"
#include "settings.h"
#include "timeline.h"

namespace plait::detail {

/// The traces that `start_trace` and `PLAIT_TRACE` ask for. Either may be null.
using Timelines = std::array<std::shared_ptr<Timeline>, 2>;

/// The span of a pending operation, and where it goes when that ends.
struct Event : Span {
  void follow(std::uint64_t earlier);
  void start() noexcept;

  Timelines timelines;
};

/// Records operations while a trace runs. Unless it says otherwise, a member that is not static
/// needs the order lock.
class Tracer {
 public:
  explicit Tracer(const Settings& settings);

  void start(const TraceOptions& options, std::uint64_t next_seq);
  [[nodiscard]] std::shared_ptr<Timeline> stop();
  /// Writes the trace that `PLAIT_TRACE` asked for. Needs no lock, as the engine has ended.
  void save_requested();
  /// Drops all traces without touching them. For the child of a `fork`.
  void forget() noexcept;

  /// Gives a described operation an event, if a trace has room for it.
  void begin(Operation& op) {
    if (on_) [[unlikely]]
      attach(op);
  }
  /// Whether a later span may need to name operation `seq`, though that has ended.
  [[nodiscard]] bool covers(std::uint64_t seq) const noexcept { return on_ && has_room_after(seq); }

  static void begin_node(Operation& node, const Operation& run, std::uint64_t first_seq) noexcept;
  /// Notes that `run`, if traced, ends after the node numbered `last`.
  static void end_run(Operation& run, std::uint64_t last) noexcept;
  static void end(Operation& op) noexcept;
  static void discard(Operation& op) noexcept;

 private:
  void attach(Operation& op);
  [[nodiscard]] bool has_room_after(std::uint64_t seq) const noexcept;

  bool on_ = false;
  const Settings& settings_;
  Timelines timelines_;
};

}  // namespace plait::detail
