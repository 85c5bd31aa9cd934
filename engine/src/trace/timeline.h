#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "base/spin.h"
#include "plait/engine/options.h"

namespace plait::detail {

enum class SliceKind : std::uint8_t { piece, child, resumed, combine };

/// Work that a thread did for an operation, beside the first call of its body.
struct TraceSlice {
  SliceKind kind;
  std::uint64_t thread;
  Clock::time_point started, ended;
  std::int64_t begin = 0, end = 0;  ///< The indices of a loop's pieces.
};

struct Edge {
  std::uint32_t from;  ///< An index in the timeline.
  bool late = false;   ///< Only the combining of a reduction comes after it.

  auto operator<=>(const Edge&) const = default;
};

/// What a finished trace knows of one operation.
struct Span {
  /// How long it took, without a reduction's wait for its turn.
  [[nodiscard]] Clock::duration time() const noexcept {
    return reduces ? (returned - started) + combining() : ended - started;
  }
  [[nodiscard]] Clock::duration combining() const noexcept {
    const auto slice = std::ranges::find(slices, SliceKind::combine, &TraceSlice::kind);
    return slice == slices.end() ? Clock::duration() : slice->ended - slice->started;
  }

  std::uint64_t seq = 0;
  std::string name;
  std::vector<Edge> predecessors;
  std::vector<TraceSlice> slices;
  Clock::time_point pushed, started, ended;
  Clock::time_point returned;  ///< When it let go of its thread.
  std::size_t memory = 0;      ///< Bytes in use when it ended.
  std::uint64_t thread = 0;
  Device device;
  Lane lane = Lane::compute;
  bool failed = false;
  bool reduces = false;
  /// Set for a lease: the processor time that its holder used.
  std::optional<Clock::duration> lease;
};

/// The operations of one finished trace.
struct Timeline {
  Clock::time_point start, stop;
  int threads = 1;
  std::size_t left_out = 0;
  std::vector<Span> spans;  ///< In push order.
  std::uint64_t main_thread = 0;
  bool lacks_slices = false;
};

/// How long the operation waited for a thread after its turn had come.
[[nodiscard]] Clock::duration queue_delay(const Timeline& timeline, const Span& span);

struct PathStep {
  std::size_t index;
  Clock::duration time;  ///< What it adds to the path.
};
/// The chain of dependent operations that took longest, in order.
[[nodiscard]] std::vector<PathStep> critical_path(const Timeline& timeline);

/// The time that threads spent computing, counting no more than `threads` at once.
[[nodiscard]] Clock::duration computing_time(const Timeline& timeline);

// The three forms.
void write_json(const Timeline& timeline, std::ostream& out);
void write_dot(const Timeline& timeline, std::ostream& out);
void write_summary(const Timeline& timeline, std::ostream& out);

}  // namespace plait::detail
