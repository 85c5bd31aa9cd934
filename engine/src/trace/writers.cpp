// The three forms of a finished trace.

#include <algorithm>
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

/// How long it waited for a thread after its turn had come.
Clock::duration queue_delay(const Timeline& timeline, const Span& span) {
  Clock::time_point ready = span.pushed;
  for (const std::size_t i : span.predecessors) ready = std::max(ready, timeline.spans[i].ended);
  return std::max(span.started - ready, Clock::duration());
}

/// The indices of the chain of dependent operations that took longest, in order.
std::vector<std::size_t> critical_path(const Timeline& timeline) {
  const std::size_t count = timeline.spans.size();
  std::vector<Clock::duration> length(count + 1);  // The last entry stands for none.
  std::vector<std::size_t> previous(count, count);
  std::size_t last = count;
  for (std::size_t i = 0; i != count; ++i) {
    const Span& span = timeline.spans[i];
    for (const std::size_t earlier : span.predecessors) {
      if (length[earlier] >= length[previous[i]]) previous[i] = earlier;
    }
    length[i] = length[previous[i]] + (span.ended - span.started);
    if (length[i] >= length[last]) last = i;
  }
  std::vector<std::size_t> path;
  for (; last != count; last = previous[last]) path.push_back(last);
  std::ranges::reverse(path);
  return path;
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
                         Clock::time_point time) -> std::ostream& {
    return out << ",\n"
               << R"({"ph":")" << phase << R"(","name":)" << quote(name) << R"(,"pid":)"
               << code_of(span.device) + 1 << R"(,"tid":)"
               << span.thread * 100 + code_of(span.device) << R"(,"ts":)"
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
    if (span.returned != span.ended) {  // An open completion, a held lease or work on a stream.
      event('b', name_of(span), span, span.returned) << R"(,"cat":"open","id":)" << span.seq << '}';
      event('e', name_of(span), span, span.ended) << R"(,"cat":"open","id":)" << span.seq << '}';
    }
    for (const std::size_t i : span.predecessors) {
      const Span& earlier = timeline.spans[i];
      event('s', "after", earlier, earlier.started) << R"(,"cat":"order","id":)" << ++arrows << '}';
      event('f', "after", span, span.started)
          << R"(,"cat":"order","bp":"e","id":)" << arrows << '}';
    }
  }
  for (const Span* span : tracks | std::views::values) {
    const char* role = span->lane == Lane::compute       ? "worker "
                       : span->lane == Lane::copy        ? "copy "
                       : span->lane == Lane::main_thread ? "main "
                                                         : "blocking ";
    event('M', "process_name", *span, timeline.start)
        << R"(,"args":{"name":")" << span->device << "\"}}";
    event('M', "thread_name", *span, timeline.start)
        << R"(,"args":{"name":")" << role << span->thread << "\"}}";
  }
  std::ranges::sort(by_end, {}, &Span::ended);
  std::size_t bytes = SIZE_MAX;
  for (const Span* span : by_end) {
    if (std::exchange(bytes, span->memory) == span->memory) continue;
    out << ",\n"
        << R"({"ph":"C","name":"memory","pid":100,"ts":)" << micros(span->ended - timeline.start)
        << R"(,"args":{"live_bytes":)" << bytes << "}}";
  }
  out << "\n]}\n";
}

void write_dot(const Timeline& timeline, std::ostream& out) {
  const std::vector<std::size_t> path = critical_path(timeline);
  constexpr std::string_view critical = R"(color="#c0392b", penwidth=2.5)";
  set_format(out);
  out << "digraph plait {\n  node [shape=box, style=rounded, fontname=Helvetica];\n";
  for (std::size_t i = 0; i != timeline.spans.size(); ++i) {
    const Span& span = timeline.spans[i];
    const auto step = std::ranges::lower_bound(path, i);
    const bool on_path = step != path.end() && *step == i;
    out << "  n" << span.seq << " [label=\"" << dot_text(name_of(span)) << "\\n"
        << millis(span.ended - span.started) << (span.failed ? " ms, failed\"" : " ms\"")
        << (on_path ? ", " : "") << (on_path ? critical : "") << "];\n";
    for (const std::size_t earlier : span.predecessors) {
      out << "  n" << timeline.spans[earlier].seq << " -> n" << span.seq;
      if (on_path && step != path.begin() && step[-1] == earlier) out << " [" << critical << ']';
      out << ";\n";
    }
  }
  out << "}\n";
}

void write_summary(const Timeline& timeline, std::ostream& out) {
  struct Totals {
    std::string_view name;
    std::size_t count = 0;
    Clock::duration time{}, queued{}, critical{};
  };
  std::map<std::string_view, Totals> by_name;
  Clock::duration computing{};
  Clock::time_point first = timeline.stop;
  Clock::time_point last = timeline.start;
  for (const Span& span : timeline.spans) {
    Totals& totals = by_name.try_emplace(name_of(span), Totals{name_of(span)}).first->second;
    ++totals.count;
    totals.time += span.ended - span.started;
    totals.queued += queue_delay(timeline, span);
    if (span.lane == Lane::compute) computing += span.returned - span.started;
    first = std::min(first, span.pushed);
    last = std::max(last, span.ended);
  }
  const std::vector<std::size_t> path = critical_path(timeline);
  Clock::duration path_length{};
  for (const std::size_t i : path) {
    const Span& span = timeline.spans[i];
    by_name[name_of(span)].critical += span.ended - span.started;
    path_length += span.ended - span.started;
  }
  std::vector<Totals> rows;
  std::ranges::copy(by_name | std::views::values, std::back_inserter(rows));
  std::ranges::stable_sort(rows, std::greater(), &Totals::time);

  const Clock::duration elapsed = std::max(last - first, Clock::duration(1));
  set_format(out);
  out << timeline.spans.size() << " operations in " << millis(elapsed) << " ms";
  if (timeline.left_out != 0) out << " (" << timeline.left_out << " more were left out)";
  out << "\nutilisation: "
      << std::lround(100 * micros(computing) / micros(elapsed) / timeline.threads) << "% of "
      << timeline.threads << " threads\ncritical path: " << millis(path_length) << " ms, "
      << path.size()
      << " operations\n\n     count    total ms     mean us   queued us critical ms  name\n";
  for (const Totals& row : rows) {
    const auto count = static_cast<double>(row.count);
    out << std::setw(10) << row.count;
    for (const double value : {millis(row.time), micros(row.time) / count,
                               micros(row.queued) / count, millis(row.critical)}) {
      out << ' ' << std::setw(11) << value;
    }
    out << "  " << quote(row.name) << '\n';
  }
}

}  // namespace plait::detail
