// The three forms of a finished trace.

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <locale>
#include <map>
#include <ostream>
#include <ranges>

#include "base/text.h"
#include "deps/operation.h"
#include "trace/timeline.h"

namespace plait::detail {
namespace {

double micros(Clock::duration length) {
  return std::chrono::duration<double, std::micro>(length).count();
}
double millis(Clock::duration length) { return micros(length) / 1000; }

void set_format(std::ostream& out) {
  out.imbue(std::locale::classic());
  out << std::fixed << std::setprecision(3);
}

std::string_view name_of(const Span& span) {
  return span.name.empty() ? std::string_view("(unnamed)") : span.name;
}

/// The name of a thread's track, which has shown `span` first.
std::string track_name(const Timeline& timeline, std::uint64_t thread, const Span& span) {
  if (thread == timeline.main_thread) return "main thread";
  const char* role = span.lane == Lane::main_thread ? "main " : "thread ";
  if (thread != span.thread || (span.lane == Lane::compute && !span.lease)) role = "worker ";
  if (thread == span.thread && span.lane == Lane::copy) role = "copy ";
  if (thread == span.thread && span.lane == Lane::blocking) role = "blocking ";
  return role + std::to_string(thread);
}

std::string name_of(const Span& span, const TraceSlice& slice) {
  constexpr std::array kinds = {" (piece)", " (child)", " (resumed)", " (combine)"};
  return std::string(name_of(span)) + kinds[static_cast<std::size_t>(slice.kind)];
}

/// In a DOT label a backslash starts a command and an ampersand an entity.
std::string dot_text(std::string_view text) {
  const std::string quoted = quote(text);
  std::string out;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\') {
      out += quoted[++i] == 'u' ? "\\\\" : "\\";
      out += quoted[i];
    } else {
      out += quoted[i] == '&' ? "&amp;" : std::string(1, quoted[i]);
    }
  }
  return out;
}

}  // namespace

void write_json(const Timeline& timeline, std::ostream& out) {
  set_format(out);
  // A device is shown as a process, and each thread that worked for it as one of its tracks.
  const auto event = [&](char phase, std::string_view name, const Span& span,
                         Clock::time_point time, std::uint64_t thread = 0) -> std::ostream& {
    return out << ",\n"
               << R"({"ph":")" << phase << R"(","name":)" << quote(name) << R"(,"pid":)"
               << code_of(span.device) + 1 << R"(,"tid":)"
               << (thread != 0 ? thread : span.thread) * 100 + code_of(span.device) << R"(,"ts":)"
               << micros(time - timeline.start);
  };
  out << R"({"displayTimeUnit":"ns","otherData":{"operations_left_out":)" << timeline.left_out
      << R"(},"traceEvents":[)" << '\n'
      << R"({"ph":"M","name":"process_name","pid":100,"args":{"name":"storage"}})";

  std::map<std::pair<int, std::uint64_t>, const Span*> tracks;
  std::vector<const Span*> by_end;
  std::uint64_t arrows = 0;
  for (const Span& span : timeline.spans) {
    tracks.try_emplace({code_of(span.device), span.thread}, &span);
    by_end.push_back(&span);
    event('X', name_of(span), span, span.started)
        << R"(,"cat":"operation","dur":)" << micros(span.returned - span.started)
        << R"(,"args":{"number":)" << span.seq << R"(,"queue_delay_us":)"
        << micros(queue_delay(timeline, span)) << R"(,"failed":)"
        << (span.failed ? "true" : "false") << "}}";
    for (const TraceSlice& slice : span.slices) {
      tracks.try_emplace({code_of(span.device), slice.thread}, &span);
      event('X', name_of(span, slice), span, slice.started, slice.thread)
          << R"(,"cat":"slice","dur":)" << micros(slice.ended - slice.started)
          << R"(,"args":{"number":)" << span.seq;
      if (slice.kind == SliceKind::piece)
        out << R"(,"begin":)" << slice.begin << R"(,"end":)" << slice.end;
      out << "}}";
    }
    // An open completion, a held lease, a suspended task or work on a stream.
    if (span.returned != span.ended && !span.reduces) {
      // With a local id, Perfetto shows it under its device.
      for (const auto& [phase, time] : {std::pair('b', span.returned), {'e', span.ended}}) {
        event(phase, name_of(span), span, time)
            << R"(,"cat":"open","id2":{"local":")" << span.seq << "\"}}";
      }
    }
    for (const Edge edge : span.predecessors) {
      const Span& earlier = timeline.spans[edge.from];
      const auto combine = std::ranges::find(span.slices, SliceKind::combine, &TraceSlice::kind);
      const bool to_combine = edge.late && combine != span.slices.end();
      ++arrows;
      event('s', "after", earlier, earlier.started) << R"(,"cat":"order","id":)" << arrows << '}';
      event('f', "after", span, to_combine ? combine->started : span.started,
            to_combine ? combine->thread : span.thread)
          << R"(,"cat":"order","bp":"e","id":)" << arrows << '}';
    }
  }
  for (const auto& [track, span] : tracks) {
    event('M', "process_name", *span, timeline.start)
        << R"(,"args":{"name":")" << span->device << "\"}}";
    event('M', "thread_name", *span, timeline.start, track.second)
        << R"(,"args":{"name":")" << track_name(timeline, track.second, *span) << "\"}}";
  }
  std::ranges::sort(by_end, {}, &Span::ended);
  std::size_t bytes = SIZE_MAX;
  for (const Span* span : by_end) {
    if (bytes == span->memory) continue;
    bytes = span->memory;
    out << ",\n"
        << R"({"ph":"C","name":"memory","pid":100,"ts":)" << micros(span->ended - timeline.start)
        << R"(,"args":{"live_bytes":)" << bytes << "}}";
  }
  out << "\n]}\n";
}

void write_dot(const Timeline& timeline, std::ostream& out) {
  const std::vector<PathStep> path = critical_path(timeline);
  constexpr std::string_view critical = R"(color="#c0392b", penwidth=2.5)";
  set_format(out);
  out << "digraph plait {\n  node [shape=box, style=rounded, fontname=Helvetica];\n";
  for (std::size_t i = 0; i != timeline.spans.size(); ++i) {
    const Span& span = timeline.spans[i];
    const auto step = std::ranges::lower_bound(path, i, {}, &PathStep::index);
    const bool on_path = step != path.end() && step->index == i;
    out << "  n" << span.seq << " [label=\"" << dot_text(name_of(span)) << "\\n"
        << millis(span.time()) << (span.failed ? " ms, failed\"" : " ms\"") << (on_path ? ", " : "")
        << (on_path ? critical : "") << "];\n";
    for (const Edge edge : span.predecessors) {
      out << "  n" << timeline.spans[edge.from].seq << " -> n" << span.seq;
      if (on_path && step != path.begin() && step[-1].index == edge.from)
        out << " [" << critical << ']';
      out << ";\n";
    }
  }
  out << "}\n";
}

void write_summary(const Timeline& timeline, std::ostream& out) {
  struct Totals {
    std::string_view name;
    std::vector<Clock::duration> times = {};
    Clock::duration time{}, queued{}, critical{};
  };
  std::map<std::string_view, Totals> by_name;
  Clock::time_point first = timeline.stop;
  Clock::time_point last = timeline.start;
  for (const Span& span : timeline.spans) {
    Totals& totals = by_name.try_emplace(name_of(span), Totals{name_of(span)}).first->second;
    totals.times.push_back(span.time());
    totals.time += span.time();
    totals.queued += queue_delay(timeline, span);
    first = std::min(first, span.pushed);
    last = std::max(last, span.ended);
  }
  const std::vector<PathStep> path = critical_path(timeline);
  Clock::duration path_length{};
  for (const PathStep step : path) {
    by_name[name_of(timeline.spans[step.index])].critical += step.time;
    path_length += step.time;
  }
  std::vector<Totals> rows;
  std::ranges::move(by_name | std::views::values, std::back_inserter(rows));
  std::ranges::stable_sort(rows, std::greater(), &Totals::time);

  const Clock::duration elapsed = std::max(last - first, Clock::duration(1));
  set_format(out);
  out << timeline.spans.size() << " operations in " << millis(elapsed) << " ms";
  if (timeline.left_out != 0) out << " (" << timeline.left_out << " more were left out)";
  if (timeline.lacks_slices) out << "\nsome pieces were left out, so the utilisation is too low";
  out << "\nutilisation: "
      << std::lround(100 * micros(computing_time(timeline)) / micros(elapsed) / timeline.threads)
      << "% of " << timeline.threads << " threads\ncritical path: " << millis(path_length)
      << " ms, " << path.size()
      << " operations\n\n     count    total ms     mean us      p99 us      max us   queued us "
         "critical ms  name\n";
  for (Totals& row : rows) {
    std::ranges::sort(row.times);
    const auto count = static_cast<double>(row.times.size());
    const Clock::duration p99 = row.times[(row.times.size() * 99 - 1) / 100];
    out << std::setw(10) << row.times.size();
    for (const double value :
         {millis(row.time), micros(row.time) / count, micros(p99), micros(row.times.back()),
          micros(row.queued) / count, millis(row.critical)}) {
      out << ' ' << std::setw(11) << value;
    }
    out << "  " << quote(row.name) << '\n';
  }
}

}  // namespace plait::detail
