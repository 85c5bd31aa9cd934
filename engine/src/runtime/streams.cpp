#include "runtime/streams.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/text.h"
#include "base/tuning.h"
#include "deps/compiled_graph.h"
#include "deps/declared_order.h"
#include "runtime/call_frame.h"
#include "trace/recorder.h"

namespace plait::detail {
namespace {

constinit std::atomic<const StreamBackEnd*> stream_back_end = nullptr;

}  // namespace

void set_stream_back_end(const StreamBackEnd* back_end) noexcept { stream_back_end = back_end; }

struct Streams::State {
  struct Launch {
    Operation* op = nullptr;
    std::uint64_t seq = 0;
    bool recorded = false;
    std::unique_ptr<StreamEvent> event;
  };

  [[nodiscard]] Launch& at(LaunchNumber number) noexcept { return ring[number % ring.size()]; }
  /// The number of operation `seq` if that is above `floor` and unfinished, or else `floor`.
  [[nodiscard]] LaunchNumber find(std::uint64_t seq, LaunchNumber floor) noexcept {
    const Guard guard(mutex);
    for (LaunchNumber number = launched; number > std::max(floor, finished); --number) {
      if (at(number).seq == seq) return number;
    }
    return floor;
  }

  /// The job that finishes the stream's launches. It takes no place in the order.
  Operation finisher;

  // The launching thread's own.
  std::unique_ptr<Stream> stream;
  std::array<LaunchNumber, max_streams> followed = {};  ///< The latest that it awaited on each.

  Mutex mutex;
  EventCount ring_not_full;
  std::array<Launch, 1024> ring;  ///< An entry is fixed from its launch to its finish.
  LaunchNumber launched PLAIT_GUARDED_BY(mutex) = 0;
  LaunchNumber finished PLAIT_GUARDED_BY(mutex) = 0;
  bool finishing PLAIT_GUARDED_BY(mutex) = false;
};

Streams::Streams(const Settings& settings, DependencyTracker& tracker, FailureLog& failures,
                 Dispatcher& dispatcher) noexcept
    : settings_(settings),

      tracker_(tracker),
      failures_(failures),
      dispatcher_(dispatcher) {}

Streams::~Streams() { close(); }

void Streams::close() noexcept {
  for (std::atomic<State*>& state : states_) delete state.exchange(nullptr);
}

void Streams::restart() {
  for (unsigned stream = 0; stream != max_streams; ++stream) {
    if (states_[stream] != nullptr) leak(states_[stream].exchange(make_state(stream).release()));
  }
}

std::unique_ptr<Streams::State> Streams::make_state(unsigned stream) {
  auto state = std::make_unique<State>();
  state->finisher.route = static_cast<std::uint8_t>(Dispatcher::finish_routes + stream);
  state->finisher.traits = Operation::driven;
  state->finisher.driver = this;
  state->finisher.open(1);
  return state;
}

[[gnu::noinline]] void Streams::check(const PushOptions& options, bool async,
                                      std::string_view caller) {
  const StreamBackEnd* const back_end = stream_back_end.load();
  if (back_end == nullptr) {
    throw Error("there is no " + name_of_device(options.device) +
                ": the engine alone has none; include <plait/plait.h> and link plait::plait");
  }
  if (async || options.lane > Lane::copy) {
    throw Error(std::string(caller) + ": a body on " + name_of_device(options.device) +
                " queues its work on a stream and returns, so it takes no completion, and its "
                "lane is compute or copy");
  }
  back_end->require(options.device);
}

[[gnu::noinline]] void Streams::adopt(Operation& op) {
  const unsigned stream = stream_of(op);
  if (states_[stream] == nullptr) states_[stream] = make_state(stream).release();
  op.driver = this;
  op.traits |= Operation::driven | Operation::follows_launch;
}

void* Streams::handle(const Operation& op) const noexcept {
  return states_[stream_of(op)].load()->stream->handle();
}

JobList Streams::drive(Operation& op, RunContext& context) noexcept {
  if (op.route < Dispatcher::finish_routes) return launch(*states_[stream_of(op)], op, context);
  finish_all(*states_[op.route - Dispatcher::finish_routes]);
  return {};
}

/// Whether `op` must see how its predecessors end. A failure that it sees now may yet be healed.
bool Streams::must_not_be_ahead(const Operation& op) noexcept {
  return settings_.schedule == Schedule::serial || op.has(Operation::always) || is_stopped(op) ||
         dispatcher_.abandoning() || std::ranges::any_of(op.uses, [&](Use use) {
           return use.mode() != Mode::overwrite && failures_.of(use.var()) != nullptr;
         });
}

JobList Streams::launch(State& state, Operation& op, const RunContext& context) noexcept {
  bool ahead = any_pending_before(op.status.number(), op.predecessors);
  std::exception_ptr refusal;
  try {
    if (!state.stream) state.stream = stream_back_end.load()->open(device_of(op.device));
  } catch (...) {
    refusal = std::current_exception();
  }
  if (ahead && (refusal || must_not_be_ahead(op))) {
    op.phase.store(Phase::queued, std::memory_order_relaxed);
    op.unchecked = op.predecessors.size();
    if (tracker_.link(op, false) != nullptr) return {};
    op.phase.store(Phase::running, std::memory_order_relaxed);
    ahead = false;
  }
  trace_start(op);
  FailurePtr failure = ahead ? nullptr : dispatcher_.reason_to_skip(op);
  if (refusal && !failure) failure = failures_.add(op, std::exchange(refusal, nullptr));
  if (failure) return dispatcher_.complete(op, std::move(failure), context);
  try {
    state.stream->run([&] {
      if (ahead) follow_other_streams(state, op);
      dispatcher_.call_body(op);
    });
  } catch (...) {
    op.thrown = std::current_exception();
  }
  trace_return(op);
  if (tsan::must_tell()) tsan::release_turn(op, &dispatcher_.runtime());  // For those that follow.
  return mark_launched(state, op, context);  // Also if it threw, as it may have queued work first.
}

/// Has the stream wait for the predecessors of `op` on other streams: once for each stream at most,
/// and for none that has finished or that an earlier wait covers.
void Streams::follow_other_streams(State& state, const Operation& op) {
  std::array<LaunchNumber, max_streams> needed = state.followed;
  for (Operation* earlier : op.predecessors) {
    unsigned stream = stream_of(op);
    std::uint64_t seq = 0;
    earlier->status.inspect_if_before(op.status.number(), [&] {
      stream = stream_of(*earlier);
      seq = earlier->status.number();
    });
    if (stream != stream_of(op)) needed[stream] = states_[stream].load()->find(seq, needed[stream]);
  }
  for (unsigned stream = 0; stream != max_streams; ++stream) {
    if (needed[stream] == state.followed[stream]) continue;
    State& other = *states_[stream];
    const Guard guard(other.mutex);  // So that the event is not recorded anew.
    if (needed[stream] > other.finished) state.stream->follow(*other.at(needed[stream]).event);
    state.followed[stream] = needed[stream];
  }
}

JobList Streams::mark_launched(State& state, Operation& op, const RunContext& context) noexcept {
  Guard guard(state.mutex);
  while (state.launched - state.finished == state.ring.size()) {
    const EventCount::Key key = state.ring_not_full.prepare_wait();
    guard.unlock();
    state.ring_not_full.wait(key);
    guard.lock();
  }
  const bool idle = !state.finishing;
  state.finishing = true;
  ++state.launched;
  State::Launch& launch = state.at(state.launched);
  launch.op = &op;
  launch.seq = op.status.number();
  launch.recorded = false;
  try {
    if (!launch.event) launch.event = state.stream->make_event();
    state.stream->record(*launch.event);
    launch.recorded = true;
  } catch (...) {
    if (!op.thrown) op.thrown = std::current_exception();
  }
  // Successors may be launched only if nothing but a fault of the device can now fail `op`.
  const bool sure = !op.thrown && !op.has(Operation::checked_late);
  const JobList ready = sure ? tracker_.mark_launched(op) : JobList();
  guard.unlock();  // Now it may finish, and its record be reused.

  if (idle) dispatcher_.executor_of(state.finisher).submit(JobList(state.finisher));
  return dispatcher_.distribute(ready, context);
}

void Streams::finish_all(State& state) noexcept {
  Guard guard(state.mutex);
  while (state.finished != state.launched) {
    const State::Launch& launch = state.at(state.finished + 1);
    Operation& op = *launch.op;
    guard.unlock();
    std::exception_ptr fault;
    try {
      if (launch.recorded) {
        launch.event->synchronize();
      } else {
        state.stream->synchronize();
      }
    } catch (...) {
      fault = std::current_exception();
    }
    guard.lock();
    ++state.finished;
    guard.unlock();
    state.ring_not_full.notify();
    finish(op, std::move(fault));
    guard.lock();
  }
  state.finishing = false;
}

void Streams::finish(Operation& op, std::exception_ptr fault) noexcept {
  // The end of `op` must imply the end of its predecessors. The device is past those too, so their
  // own threads are about to end them.
  for (Operation* earlier : op.predecessors) {
    const std::uint64_t seq = earlier->status.number();
    if (seq >= op.status.number()) continue;
    while (earlier->status.number() == seq) dispatcher_.await({earlier, seq}, tuning::patience);
  }
  const CallFrame frame(&dispatcher_.runtime(), &op);
  if (tsan::must_tell()) tsan::acquire_turn(op);
  std::exception_ptr cause = std::exchange(op.thrown, nullptr);
  if (!cause) cause = std::move(fault);
  try {
    for (Kept* kept = op.kept.load(); kept != nullptr && !cause; kept = kept->next)
      kept->resource->release();
  } catch (...) {
    cause = std::current_exception();
  }
  FailurePtr failure;
  if (const FailurePtr input = FailureLog::of_inputs(op); input && !op.has(Operation::always)) {
    failure = failures_.pass_on(op, input);  // A fault came after this one's launch.
  } else if (cause) {
    failure = failures_.add(op, cause);
  }
  cause = nullptr;
  fault = nullptr;
  (void)dispatcher_.complete(op, std::move(failure), Dispatcher::outside());
}

}  // namespace plait::detail
