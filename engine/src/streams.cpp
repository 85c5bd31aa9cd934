#include "streams.h"

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

#include "core.h"
#include "plait/engine/detail/extension.h"
#include "process.h"
#include "text.h"

namespace plait::detail {
namespace {

constinit std::atomic<const StreamBackEnd*> stream_back_end = nullptr;

std::size_t slot_of(Device device, Lane lane) noexcept {
  return 2 * static_cast<std::size_t>(device.index()) + (lane == Lane::copy ? 1 : 0);
}

std::size_t slot_of(const Operation& op) noexcept { return slot_of(device_of(op.device), op.lane); }

/// Whether any that `op` comes after is yet to finish.
bool is_ahead(const Operation& op) noexcept {
  return std::ranges::any_of(
      op.after, [seq = op.number()](const Operation* earlier) { return earlier->number() < seq; });
}

/// Whether `op` must see how those before it end. A failure that it sees now may yet be healed.
bool must_not_be_ahead(Core& core, const Operation& op) noexcept {
  return core.settings.schedule == Schedule::serial || (op.traits & Operation::always) != 0 ||
         op.stop.stop_requested() || core.abandoning.load(std::memory_order_relaxed) ||
         std::ranges::any_of(op.uses, [&](Use use) {
           return use.mode() != Mode::overwrite && core.failures.of(use.var()) != nullptr;
         });
}

}  // namespace

void set_stream_back_end(const StreamBackEnd* back_end) noexcept { stream_back_end = back_end; }

void judge_at_finish(Context& context, std::unique_ptr<Resource> verdict) {
  keep_until_end(context, std::move(verdict));
  Internals::operation(context).notes.fetch_or(Operation::judged, std::memory_order_relaxed);
}

StreamLane::StreamLane(Core& core, std::size_t slot)
    : launcher(core, "plait-launch", 1),
      core_(core),
      slot_(slot),
      finisher_(core, "plait-finish", [this] { finish_all(); }) {}

[[gnu::noinline]] Operation* StreamLane::launch(Operation& op) noexcept {
  bool ahead = is_ahead(op);
  std::exception_ptr refusal;
  try {
    if (!stream_) stream_ = stream_back_end.load()->open(device_of(op.device));
  } catch (...) {
    refusal = std::current_exception();
  }
  if (ahead && (refusal || must_not_be_ahead(core_, op))) {
    op.phase.store(Phase::queued, std::memory_order_relaxed);
    op.unchecked = op.after.size();
    if (!op.ready_or_park(false)) return nullptr;
    ahead = false;
  }
  if ((op.traits & Operation::traced) != 0) op.event->start();
  op.phase.store(Phase::running, std::memory_order_relaxed);
  FailurePtr failure = ahead ? nullptr : core_.reason_to_skip(op);
  if (refusal && !failure) failure = core_.failures.add(op, std::exchange(refusal, nullptr));
  if (failure) return core_.conclude(op, std::move(failure));
  try {
    stream_->run([&] {
      if (ahead) follow_other_streams(op);
      Context context = Internals::context(core_, op);
      op.type->invoke(op.closure.data(), context);
    });
  } catch (...) {
    op.thrown = std::current_exception();
  }
  if ((op.traits & Operation::traced) != 0) op.event->returned = Clock::now();
  mark_launched(op);  // Also if it threw, since it may have queued work first.
  return nullptr;
}

/// One wait for each stream at most, and none that has finished or that an earlier wait covers.
void StreamLane::follow_other_streams(const Operation& op) {
  std::array<Ticket, max_streams> needed = followed_;
  for (Operation* earlier : op.after) {
    std::size_t slot = slot_;
    std::uint64_t seq = 0;
    earlier->inspect_if_below(op.number(), [&] {
      slot = slot_of(*earlier);
      seq = earlier->number();
    });
    if (slot != slot_) needed[slot] = core_.streams[slot].find(seq, needed[slot]);
  }
  for (std::size_t slot = 0; slot != max_streams; ++slot) {
    if (needed[slot] == followed_[slot]) continue;
    StreamLane& other = core_.streams[slot];
    const std::lock_guard lock(other.mutex_);  // So that the event is not recorded anew.
    if (needed[slot] > other.finished_) stream_->follow(*other.at(needed[slot]).event);
    followed_[slot] = needed[slot];
  }
}

StreamLane::Ticket StreamLane::find(std::uint64_t seq, Ticket floor) noexcept {
  const std::lock_guard lock(mutex_);
  for (Ticket ticket = launched_; ticket > std::max(floor, finished_); --ticket) {
    if (at(ticket).seq == seq) return ticket;
  }
  return floor;
}

void StreamLane::mark_launched(Operation& op) noexcept {
  std::unique_lock lock(mutex_);
  room_.wait(lock, [&] { return launched_ - finished_ < ring_.size(); });
  const bool idle = !std::exchange(finishing_, true);
  Launch& launch = at(++launched_);
  launch.op = &op;
  launch.seq = op.number();
  launch.recorded = false;
  try {
    if (!launch.event) launch.event = stream_->make_event();
    stream_->record(*launch.event);
    launch.recorded = true;
  } catch (...) {
    if (!op.thrown) op.thrown = std::current_exception();
  }
  // Its dependants may be launched only if nothing but a fault of the device can now fail it.
  const bool sure = !op.thrown && (op.notes.load() & Operation::judged) == 0;
  const std::array parked = sure ? op.mark_launched() : std::array<Operation*, 2>{};
  lock.unlock();  // Now it may finish, and its record be reused.

  if (idle) finisher_.call();
  for (Operation* list : parked) {
    while (list != nullptr) {
      Operation& dependant = *std::exchange(list, list->next);
      ++dependant.unchecked;  // Unless it is a stream operation too, it parks again.
      core_.examine(dependant);
    }
  }
  if (parked[0] != nullptr || parked[1] != nullptr) core_.crew->notify();
}

void StreamLane::finish_all() noexcept {
  guard_exit();
  for (std::unique_lock lock(mutex_); (finishing_ = finished_ != launched_); lock.lock()) {
    const Launch& launch = at(finished_ + 1);
    Operation& op = *launch.op;
    lock.unlock();
    std::exception_ptr fault;
    try {
      launch.recorded ? launch.event->synchronize() : stream_->synchronize();
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    ++finished_;
    lock.unlock();
    room_.notify_one();
    finish(op, std::move(fault));
  }
}

void StreamLane::finish(Operation& op, std::exception_ptr fault) noexcept {
  // Its end must imply the end of all that it comes after. The device is past those too, so their
  // own threads are about to end them.
  for (Backoff backoff; is_ahead(op);) backoff();
  const Frame frame(core_, &op);
  std::exception_ptr cause = std::exchange(op.thrown, nullptr);
  if (!cause) cause = std::move(fault);
  try {
    for (Kept* kept = op.kept.load(); kept != nullptr && !cause; kept = kept->next) {
      kept->resource->release();
    }
  } catch (...) {
    cause = std::current_exception();
  }
  FailurePtr failure;
  if (const FailurePtr input = Failures::of_inputs(op);
      input && (op.traits & Operation::always) == 0) {
    failure = core_.failures.pass_on(op, input);  // A fault came after this one's launch.
  } else if (cause) {
    failure = core_.failures.add(op, cause);
  }
  cause = fault = nullptr;
  core_.hand_over(core_.conclude(op, std::move(failure)));
}

void StreamLane::stop() noexcept {
  launcher.stop();
  finisher_.stop();
  ring_ = {};
  stream_ = nullptr;
}

Streams::~Streams() {
  for (const Atomic<StreamLane*>& lane : lanes_) delete lane.load();
}

[[gnu::noinline]] void Streams::require(Core& core, const PushOptions& options, bool async,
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
  const std::size_t slot = slot_of(options.device, options.lane);
  if (lanes_[slot].load() != nullptr) return;
  auto made = std::make_unique<StreamLane>(core, slot);
  used_ = true;
  if (StreamLane* none = nullptr; lanes_[slot].compare_exchange_strong(none, made.get())) {
    std::ignore = made.release();
  }
}

StreamLane& Streams::of(const Operation& op) const noexcept { return (*this)[slot_of(op)]; }

bool Streams::retry() noexcept {
  const auto lacks = [](StreamLane* lane) { return lane != nullptr && lane->retry(); };
  return used_.load() && std::ranges::count_if(lanes_, lacks) != 0;
}

void Streams::stop() noexcept {
  for (StreamLane* lane : lanes_) {
    if (lane != nullptr) lane->stop();
  }
}

void Streams::restart(Core& core, FunctionRef<void(StreamLane*)> keep) {
  for (std::size_t slot = 0; slot != max_streams; ++slot) {
    if (StreamLane* lane = lanes_[slot].load()) {
      lane->launcher.disown();
      keep(lanes_[slot].exchange(new StreamLane(core, slot)));
    }
  }
}

}  // namespace plait::detail
