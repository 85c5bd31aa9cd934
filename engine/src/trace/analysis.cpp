// The figures that the forms of a trace give.

#include <algorithm>
#include <map>
#include <ranges>

#include "trace/timeline.h"

namespace plait::detail {

Clock::duration queue_delay(const Timeline& timeline, const Span& span) {
  Clock::time_point ready = span.pushed;
  for (const Edge edge : span.predecessors) {
    if (!edge.late) ready = std::max(ready, timeline.spans[edge.from].ended);
  }
  return std::max(span.started - ready, Clock::duration());
}

std::vector<PathStep> critical_path(const Timeline& timeline) {
  const std::size_t none = timeline.spans.size();
  std::vector<Clock::duration> length(none + 1);  // Of the longest chain that ends with each.
  std::vector<std::size_t> previous(none, none);
  std::size_t last = none;
  for (std::size_t i = 0; i != none; ++i) {
    const Span& span = timeline.spans[i];
    length[i] = span.time();
    for (const Edge edge : span.predecessors) {
      // On a stream, an operation is launched before its predecessor has ended, and the host may
      // even see it end first.
      const Clock::duration later =
          std::max(span.ended - timeline.spans[edge.from].ended, Clock::duration());
      const Clock::duration added = edge.late ? span.combining() : std::min(span.time(), later);
      if (length[edge.from] + added < length[i]) continue;
      length[i] = length[edge.from] + added;
      previous[i] = edge.from;
    }
    if (length[i] >= length[last]) last = i;
  }
  std::vector<PathStep> path;
  for (; last != none; last = previous[last])
    path.push_back({last, length[last] - length[previous[last]]});
  std::ranges::reverse(path);
  return path;
}

Clock::duration computing_time(const Timeline& timeline) {
  struct Change {
    Clock::time_point time;
    std::uint64_t thread;
    int depth;
  };
  std::vector<Change> changes;
  const auto add = [&](std::uint64_t thread, Clock::time_point from, Clock::time_point to) {
    changes.push_back({from, thread, 1});
    changes.push_back({to, thread, -1});
  };
  for (const Span& span : timeline.spans) {
    const bool computes = span.lane != Lane::copy && span.lane != Lane::blocking;
    if (computes) add(span.thread, span.started, span.returned);
    if (span.lease)
      add(span.thread, span.started, std::min(span.started + *span.lease, span.ended));
    for (const TraceSlice& slice : span.slices) {
      if (computes || slice.kind == SliceKind::piece || slice.kind == SliceKind::child)
        add(slice.thread, slice.started, slice.ended);
    }
  }
  std::ranges::stable_sort(changes, {}, &Change::time);

  std::map<std::uint64_t, int> depths;  // A thread's pieces lie inside its bodies.
  int busy = 0;
  Clock::duration total{};
  Clock::time_point before;
  for (const Change& change : changes) {
    total += (change.time - before) * std::min(busy, timeline.threads);
    before = change.time;
    int& depth = depths[change.thread];
    if (depth > 0) --busy;
    depth += change.depth;
    if (depth > 0) ++busy;
  }
  return total;
}

}  // namespace plait::detail
