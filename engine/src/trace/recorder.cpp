#include "trace/recorder.h"

#include <algorithm>
#include <new>
#include <ranges>

#include "base/text.h"
#include "deps/parts.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {
namespace {

constinit std::atomic<std::size_t (*)() noexcept> memory_gauge = nullptr;

std::span<const TraceEntry> entries_of(const Recorder::Chunk& chunk) {
  return std::span(chunk.entries).first(chunk.size);
}

std::span<const std::uint64_t> predecessors_of(const Recorder::Chunk& chunk, std::size_t index) {
  const std::size_t begin = index == 0 ? 0 : chunk.entries[index - 1].predecessors_end;
  return std::span(chunk.predecessors).first(chunk.entries[index].predecessors_end).subspan(begin);
}

void sort_and_unique(std::vector<std::uint64_t>& numbers) {
  std::ranges::sort(numbers);
  numbers.resize(numbers.size() - std::ranges::unique(numbers).size());
}

/// `lease of model, scores at main.cpp:12`.
std::string name_of_lease(const Operation& lease) {
  std::string name;
  for (const Use use : lease.uses) {
    const std::string& variable = whole_of(use.var()).name;
    if (!variable.empty() && name.size() < Recorder::longest_name / 2)
      name += (name.empty() ? " of " : ", ") + variable.substr(0, Recorder::longest_name / 2);
  }
  if (lease.site.line() != 0) name += " at " + short_place_of(lease.site);
  return "lease" + name;
}

}  // namespace

void set_memory_gauge(std::size_t (*gauge)() noexcept) noexcept { memory_gauge = gauge; }

[[gnu::noinline]] void record_end(Operation& op, bool failed) noexcept {
  TraceEntry& entry = *op.trace_entry;
  op.traits &= static_cast<std::uint8_t>(~Operation::traced);
  entry.failed = failed;
  if (entry.kind == OpKind::lease) {
    const bool by_holder = entry.started != 0 && entry.thread == thread_number();
    entry.holder_time = by_holder ? thread_time() - entry.holder_time : std::chrono::nanoseconds();
  }
  if (const auto gauge = memory_gauge.load()) entry.memory = gauge();
  entry.ended.store(cycle_count(), std::memory_order_release);
}

void Recorder::start(Kind kind, const TraceOptions& options, std::uint64_t next_seq) {
  if (running(kind)) throw Error("start_trace: a trace is already running; call stop_trace first");
  trim();
  sessions_[kind].emplace(Session{.limit = options.max_operations, .first_seq = next_seq});
  const auto allowed =
      static_cast<std::int64_t>(std::min<std::size_t>(options.max_operations, INT32_MAX));
  slices_left_ = allowed + (on_ ? std::max<std::int64_t>(slices_left_, 0) : 0);
  filling_ = nullptr;
  on_ = true;
}

Recorder::Session Recorder::stop(Kind kind) {
  if (!running(kind)) throw Error("stop_trace: no trace is running; call start_trace first");
  Session session = std::move(*sessions_[kind]);
  sessions_[kind].reset();
  session.lacks_slices = slices_left_ < 0;
  session.stop_cycles = cycle_count();
  session.stop = Clock::now();
  filling_ = nullptr;
  on_ = running(asked_for) || running(whole_life);
  return session;
}

void Recorder::trim() noexcept {
  std::erase_if(chunks_, [filling = filling_](const std::shared_ptr<Chunk>& chunk) {
    const auto over = [](const TraceEntry& entry) { return entry.ended != 0; };
    return chunk.get() != filling && std::ranges::all_of(entries_of(*chunk), over);
  });
}

void Recorder::forget() noexcept {
  sessions_ = {};
  on_ = false;
}

[[gnu::noinline]] void Recorder::record_push(Operation& op, const Use* replaced) {
  earlier_.clear();
  const auto add = [&](std::span<const OpRef> refs, std::uint64_t mark) PLAIT_ORDERED {
    for (const OpRef ref : refs) earlier_.push_back(ref.seq | mark);
  };
  if (replaced != nullptr) add(replaced->var().history.predecessors(replaced->mode()), 0);
  for (const Use use : op.uses) {
    const bool is_late = use.reduces() && op.starts_early();
    add(use.var().history.predecessors(use.mode()), is_late ? late_bit : 0);
  }
  if (op.names_parts || replaced != nullptr) {  // One history does not tell all.
    for (const Operation* earlier : op.predecessors) earlier_.push_back(earlier->seq);
  }
  const bool is_lease = op.kind == OpKind::lease && !op.uses.empty();
  record(op, is_lease ? std::string_view(name_of_lease(op)) : op.name());
}

void Recorder::add_slice(Operation& op, const SliceEntry& slice) noexcept {
  if (slices_left_.fetch_sub(1, std::memory_order_relaxed) <= 0) return;
  const tsan::Ignoring ignoring;  // The entry is freed with the trace, by any thread.
  auto* const entry = new (std::nothrow) SliceEntry(slice);
  if (entry != nullptr) entry->next = op.trace_entry->slices.exchange(entry);
}

std::span<const std::uint64_t> Recorder::listed_for(const Operation& op) const {
  const auto holds_it = [&](const std::shared_ptr<Chunk>& chunk) {
    return op.trace_entry >= chunk->entries.data() &&
           op.trace_entry < chunk->entries.data() + chunk->size;
  };
  const Chunk& chunk = **std::ranges::find_if(chunks_ | std::views::reverse, holds_it);
  return predecessors_of(chunk, static_cast<std::size_t>(op.trace_entry - chunk.entries.data()));
}

void Recorder::on_graph_run(Operation& run, std::span<Operation* const> nodes) noexcept try {
  if (!run.has(Operation::traced)) return;
  // The run's own entry has what it came after. Its nodes now stand between.
  const std::span listed = listed_for(run);
  const std::vector before_run(listed.begin(), listed.end());
  for (Operation* node : nodes) {
    earlier_.clear();
    if (node->predecessors.empty()) earlier_ = before_run;
    for (const Operation* earlier : node->predecessors) earlier_.push_back(earlier->seq);
    record(*node, node->name());
    on_commit(*node);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the trace lacks some nodes.
}

void Recorder::record(Operation& op, std::string_view name) {
  const auto is_under_limit = [](const auto& session) {
    return session && session->size < session->limit;
  };
  if (std::ranges::any_of(sessions_, is_under_limit)) {
    if (filling_ == nullptr || filling_->size == filling_->entries.size()) {
      chunks_.push_back(std::make_shared<Chunk>());
      for (std::optional<Session>& session : sessions_ | std::views::filter(is_under_limit))
        session->chunks.push_back(chunks_.back());
      filling_ = chunks_.back().get();
    }
    if (earlier_.size() > most_predecessors) sort_and_unique(earlier_);
    Chunk& chunk = *filling_;
    name = name.substr(0, longest_name);
    if (chunk.names.capacity() < chunk.names.size() + name.size())
      chunk.names.reserve(2 * chunk.names.size() + name.size());
    const auto kept = std::span(earlier_).last(std::min(earlier_.size(), most_predecessors));
    chunk.predecessors.insert(chunk.predecessors.end(), kept.begin(), kept.end());
    if (!name.empty()) chunk.names += name;  // Nothing from here on throws.

    TraceEntry& entry = chunk.entries[chunk.size++];
    entry.name_end = static_cast<std::uint32_t>(chunk.names.size());
    entry.predecessors_end = static_cast<std::uint32_t>(chunk.predecessors.size());
    entry.device = op.device;
    entry.lane = op.lane;
    entry.kind = op.kind;
    entry.reduces = op.has(Operation::reduces);
    entry.pushed = cycle_count();
    op.trace_entry = &entry;
    op.traits |= Operation::traced;
  }
  for (std::optional<Session>& session : sessions_) {
    if (is_under_limit(session)) {
      ++session->size;
    } else if (session) {
      ++session->left_out;
    }
  }
}

Timeline Recorder::Session::timeline(int threads) const {
  const double rate = static_cast<double>((stop - start).count()) /
                      static_cast<double>(std::max<std::uint64_t>(stop_cycles - start_cycles, 1));
  const auto time = [&](std::uint64_t cycles) {
    const auto since = static_cast<double>(static_cast<std::int64_t>(cycles - start_cycles));
    return start + Clock::duration(static_cast<Clock::rep>(std::max(since, 0.0) * rate));
  };
  struct Place {
    std::uint64_t seq;
    const Chunk* chunk;
    std::size_t index;
  };
  std::vector<Place> places;
  std::size_t left = size;
  for (const std::shared_ptr<Chunk>& chunk : chunks) {
    for (std::size_t i = 0; i != chunk->size && left != 0; ++i, --left) {
      const TraceEntry& entry = chunk->entries[i];
      const std::uint64_t ended = entry.ended.load(std::memory_order_acquire);
      if (ended != 0 && ended <= stop_cycles && entry.seq >= first_seq)
        places.push_back({entry.seq, chunk.get(), i});
    }
  }
  std::ranges::sort(places, {}, &Place::seq);

  Timeline result{start, stop, threads, left_out, std::vector<Span>(places.size())};
  result.main_thread = main_thread_number;
  result.lacks_slices = lacks_slices;
  for (std::size_t at = 0; const auto& [seq, chunk, index] : places) {
    const TraceEntry& entry = chunk->entries[index];
    Span& span = result.spans[at++];
    const std::size_t name_begin = index == 0 ? 0 : chunk->entries[index - 1].name_end;
    span.seq = seq;
    span.name = chunk->names.substr(name_begin, entry.name_end - name_begin);
    span.pushed = time(entry.pushed);
    span.ended = time(entry.ended);
    span.started = entry.started != 0 ? time(entry.started) : span.ended;
    span.returned = entry.returned != 0 ? time(entry.returned) : span.ended;
    if (entry.kind == OpKind::lease || entry.kind == OpKind::run) span.returned = span.started;
    span.memory = entry.memory;
    span.thread = entry.thread;
    span.device = device_of(entry.device);
    span.lane = entry.lane;
    span.failed = entry.failed;
    span.reduces = entry.reduces;
    if (entry.kind == OpKind::lease) span.lease = entry.holder_time;
    for (const SliceEntry* slice = entry.slices; slice != nullptr; slice = slice->next) {
      span.slices.push_back({slice->kind, slice->thread, time(slice->started), time(slice->ended),
                             slice->begin, slice->end});
    }
    const auto follow = [&](std::uint64_t marked) {
      const std::uint64_t earlier = marked & ~late_bit;
      const auto found = std::ranges::lower_bound(places, earlier, {}, &Place::seq);
      if (found == places.end() || found->seq != earlier) return;
      span.predecessors.push_back(
          {static_cast<std::uint32_t>(found - places.begin()), marked != earlier});
    };
    std::ranges::for_each(predecessors_of(*chunk, index), follow);
    if (entry.kind == OpKind::run) follow(seq - 1);  // The graph's last node.
    std::ranges::sort(span.predecessors);
    const auto repeated = std::ranges::unique(span.predecessors, {}, &Edge::from);
    span.predecessors.erase(repeated.begin(), repeated.end());
  }
  return result;
}

}  // namespace plait::detail
