#include "tracer.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <string>

#include "core.h"
#include "plait/engine/detail/extension.h"

namespace plait::detail {
namespace {

// These bound a span's size.
constexpr std::size_t longest_name = 200;
constexpr std::size_t most_followed = 64;

constinit std::atomic<std::size_t (*)() noexcept> memory_gauge = nullptr;

std::shared_ptr<Timeline> new_timeline(const Settings& settings, const TraceOptions& options,
                                       std::uint64_t first_seq) {
  auto timeline = std::make_shared<Timeline>();
  timeline->threads = settings.bodies_at_once();
  timeline->first_seq = first_seq;
  timeline->room = options.max_operations;
  return timeline;
}

/// Needs the order lock.
void attach_to(Operation& op, Timelines timelines) {
  for (std::shared_ptr<Timeline>& timeline : timelines) {
    if (!timeline) continue;
    if (timeline->room != 0) {
      --timeline->room;
    } else {
      ++timeline->left_out;
      timeline = nullptr;
    }
  }
  if (timelines == Timelines()) return;
  auto event = std::make_unique<Event>();
  event->name = op.name().substr(0, longest_name);
  event->device = op.device;
  event->lane = op.lane;
  event->has_body = op.kind != OpKind::lease && op.kind != OpKind::run;
  event->pushed = Clock::now();
  event->timelines = std::move(timelines);
  op.event = event.release();
  op.traits |= Operation::traced;
}

}  // namespace

void set_memory_gauge(std::size_t (*gauge)() noexcept) noexcept { memory_gauge = gauge; }

void Timeline::close() {
  const std::lock_guard lock(mutex);
  closed = true;
  stop = Clock::now();
  std::ranges::sort(spans, {}, &Span::seq);
}

void Event::follow(std::uint64_t earlier) {
  if (earlier == 0 || std::ranges::find(after, earlier) != after.end()) return;
  if (after.size() == most_followed) after.erase(after.begin());
  after.push_back(earlier);
}

void Event::start() noexcept {
  thread = thread_number();
  started = Clock::now();
}

Tracer::Tracer(const Settings& settings) : on_(!settings.trace_file.empty()), settings_(settings) {
  if (on_) timelines_[1] = new_timeline(settings, {}, 0);
}

void Tracer::start(const TraceOptions& options, std::uint64_t next_seq) {
  if (timelines_[0]) throw Error("start_trace: a trace is already running; call stop_trace first");
  timelines_[0] = new_timeline(settings_, options, next_seq);
  on_ = true;
}

std::shared_ptr<Timeline> Tracer::stop() {
  if (!timelines_[0]) throw Error("stop_trace: no trace is running; call start_trace first");
  on_ = timelines_[1] != nullptr;
  return std::move(timelines_[0]);
}

void Tracer::save_requested() {
  static constinit std::atomic<int> saved = 0;
  const std::shared_ptr<Timeline>& timeline = timelines_[1];
  if (!timeline) return;
  timeline->close();
  std::filesystem::path file = settings_.trace_file;
  if (timeline->spans.empty()) {  // An unused engine leaves the file to one that was used.
    if (saved != 0) return;
  } else if (const int number = ++saved; number > 1) {
    file.replace_extension(std::to_string(number) + file.extension().string());
  }
  Internals::trace(timeline).save(file);
}

void Tracer::forget() noexcept {
  on_ = false;
  std::construct_at(&timelines_);  // The old ones are never destroyed: their mutexes may be held.
}

bool Tracer::has_room_after(std::uint64_t seq) const noexcept {
  return std::ranges::any_of(timelines_, [&](const std::shared_ptr<Timeline>& timeline) {
    return timeline && timeline->room != 0 && seq >= timeline->first_seq;
  });
}

[[gnu::noinline]] void Tracer::attach(Operation& op) { attach_to(op, timelines_); }

void Tracer::begin_node(Operation& node, const Operation& run, std::uint64_t first_seq) noexcept {
  try {
    attach_to(node, run.event->timelines);
    if ((node.traits & Operation::traced) == 0) return;
    if (node.after.empty()) node.event->after = run.event->after;
    for (const Operation* earlier : node.after) node.event->follow(first_seq + earlier->seq);
  } catch (const std::bad_alloc&) {
    discard(node);
  }
}

void Tracer::end_run(Operation& run, std::uint64_t last) noexcept {
  if ((run.traits & Operation::traced) == 0) return;
  try {
    run.event->start();
    run.event->follow(last);
  } catch (const std::bad_alloc&) {
    discard(run);
  }
}

void Tracer::end(Operation& op) noexcept {
  Event& event = *op.event;
  event.seq = op.number();
  event.ended = Clock::now();
  if (const auto gauge = memory_gauge.load()) event.memory = gauge();
  try {
    for (const std::shared_ptr<Timeline>& timeline : event.timelines) {
      if (!timeline) continue;
      const std::lock_guard lock(timeline->mutex);
      if (!timeline->closed) timeline->spans.push_back(static_cast<const Span&>(event));
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the trace lacks one span.
  }
  discard(op);
}

void Tracer::discard(Operation& op) noexcept {
  if ((op.traits & Operation::traced) == 0) return;
  op.traits &= static_cast<std::uint8_t>(~Operation::traced);
  delete std::exchange(op.event, nullptr);
}

}  // namespace plait::detail
