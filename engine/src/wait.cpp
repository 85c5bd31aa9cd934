#include "wait.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <string>

#include "blockers.h"
#include "process.h"
#include "recording.h"
#include "text.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;

/// About the cost of a sleep and a wake-up.
constexpr auto spin_length = 50us;

}  // namespace

void report(Core& core, const FailurePtr& failure) {
  if (!failure) return;
  stop_here_if_exiting();
  failure->report(core.barrier());
  throw failure->error();
}

Wait::Wait(Core& core, std::string_view caller, std::optional<Clock::time_point> deadline)
    : body(Frame::operation_of(core)), core_(core), caller_(caller), deadline_(deadline) {
  if (Frame::current == nullptr || Frame::current->may_wait) return;
  throw Error(std::string(caller) +
              ": cannot wait inside a compute or copy body, or a destructor or callback that the "
              "engine runs; name the variable in the access list, or push to Lane::blocking");
}

Wait::~Wait() { unlist(); }

void Wait::unlist() noexcept {
  if (!std::exchange(listed_, false)) return;
  const std::lock_guard lock(core_.order);
  std::erase(core_.waits, this);
}

void Wait::add(Ref ref) {
  if (core_.records.pending(ref)) targets.push_back(ref);
}

void Wait::add(const Variable& var, Mode mode) {
  if (mode == Mode::read && !var.commuting) return add(var.writer);
  for (const Ref ref : var.latest()) add(ref);
}

void Wait::begin() {
  left_ = targets.size();
  if (targets.empty()) return;
  if (body != nullptr || !core_.leases.empty()) refuse_deadlock(core_, *this, caller_);
  core_.waits.push_back(this);
  listed_ = true;
}

bool Wait::done() noexcept {
  // The newest mostly ends last, so this sleeps about once.
  while (left_ != 0 && targets[left_ - 1].op->number() != targets[left_ - 1].seq) --left_;
  return left_ == 0;
}

inline bool Wait::depends_on(const Operation& op) noexcept {
  if (barrier_ != 0) return origin_of(op) < barrier_;
  const std::uint64_t seq = op.kind == OpKind::node ? op.recording->run_seq : op.number();
  return (left_ != 0 && seq == targets[left_ - 1].seq) || needs(seq);
}

bool Wait::needs(std::uint64_t seq) noexcept {
  if (needed_.empty()) {
    try {
      const std::lock_guard lock(core_.order);
      for (const Blocker& blocker : find_blockers(core_, targets)) needed_.push_back(blocker.seq);
    } catch (const std::bad_alloc&) {
      return false;
    }
    std::ranges::sort(needed_);
  }
  return std::ranges::binary_search(needed_, seq);
}

/// Takes an operation that the wait depends on. Sets `others` if it came across any other.
inline Operation* Wait::take_own(Cursor& cursor, bool& others) noexcept {
  // A shuffled order depends on its seed alone if no worker is called in.
  int tries = core_.settings.schedule == Schedule::shuffle ? INT_MAX : 4;
  Operation* aside = nullptr;
  Operation* op = nullptr;
  while ((op = core_.take(~core_.settings.bound, cursor)) != nullptr && !depends_on(*op)) {
    op->next = aside;
    aside = std::exchange(op, nullptr);
    if (--tries == 0) break;
  }
  others = aside != nullptr;
  while (aside != nullptr) core_.hand_over(std::exchange(aside, aside->next));
  return op;
}

bool Wait::worth_spinning(bool seated, Clock::duration dry) const noexcept {
  if (targets.empty() && dry >= spin_length / 4) return false;
  return seated ? core_.crew->worth_spinning(dry, spin_length)
                : core_.settings.may_spin() && dry < spin_length;
}

/// Runs what the wait depends on, until it is over or there has been none for a while. With no
/// targets, it is over when the engine is idle.
void Wait::help() noexcept {
  if (!pause_) pause_.emplace();
  // The watchdog must be able to speak while a body is stuck.
  if (timed() || Frame::current != nullptr || core_.settings.watchdog || pause_->interpreted())
    return;
  const Crew::Seat seat(*core_.crew, Crew::Caller::waiter);
  const auto may_join = [&](const Operation& owner) {
    return (core_.settings.bound >> owner.queue & 1U) == 0 && depends_on(owner);
  };
  Cursor cursor;
  Flow flow;
  Clock::time_point dry_since;  // Unset while there is work.
  Operation* op = nullptr;
  const auto over = [&] { return targets.empty() ? core_.pending() == 0 : done(); };
  for (bool others = false; targets.empty() || !done();) {
    if (op != nullptr && !depends_on(*op)) core_.hand_over(std::exchange(op, nullptr));
    if (op == nullptr && seat) op = take_own(cursor, others);
    if (op != nullptr || (seat && core_.loops.join(core_, may_join))) {
      if (op != nullptr) op = core_.run(*op);
      dry_since = {};
      continue;
    }
    if (over()) break;
    if (dry_since == Clock::time_point()) (void)flow.saturated(core_.queues, Clock::now());
    Clock::time_point now = spin_for(400ns);
    while (!over() && flow.saturated(core_.queues, now))
      dry_since = now = spin_for(Flow::pause / 2);
    if (dry_since == Clock::time_point()) dry_since = now;
    if (others || !worth_spinning(static_cast<bool>(seat), now - dry_since)) break;
  }
  core_.hand_over(op);
}

bool Wait::finish() {
  if (done()) return true;
  help();
  if (done()) return true;
  if (timed() && Clock::now() >= *deadline_) return false;

  const Crew::Rest rest(*core_.crew);
  if (!started_) started_ = Clock::now();
  while (!done()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point until = deadline_.value_or(now + 1h);
    if (now >= until) return false;
    if (core_.settings.watchdog && !barked_) {
      until = std::min(until, *started_ + *core_.settings.watchdog);
      if (now >= until) bark();
    }
    pause_->poll(now);
    if (pause_->interpreted()) until = std::min(until, now + Pause::poll_interval);
    const Ref target = targets[left_ - 1];
    Signal& signal = core_.signal_for(target.seq);
    const std::uint32_t ticket = signal.ticket();
    if (core_.crew->retry_threads()) until = std::min(until, now + 10ms);
    if (target.op->watch(target.seq)) signal.sleep(ticket, until - now);
  }
  return true;
}

void Wait::bark() {
  barked_ = true;
  try {
    const bool named = subject != nullptr && !subject->name.empty();
    warn_of_long_wait(core_,
                      std::string(caller_) + (named ? " on variable " + quote(subject->name) : ""),
                      targets);
  } catch (const std::bad_alloc&) {
    warn("a wait has lasted long, and there is no memory to explain it");
  }
}

void Wait::finish_all(std::uint64_t barrier) {
  barrier_ = barrier;
  const auto idle = [&] { return core_.pending() == 0; };
  // Looking through all the records costs more than waiting a moment for the last few to end.
  if (!idle()) help();
  while (!idle()) {
    unlist();
    targets.clear();
    {
      const std::lock_guard lock(core_.order);
      core_.records.for_each_pending([&](Operation& op) {
        if (op.origin < barrier) targets.push_back({&op, op.seq});
      });
      if (targets.empty()) return;
      std::swap(targets.back(), *std::ranges::max_element(targets, {}, &Ref::seq));
      begin();
    }
    finish();
  }
}

}  // namespace plait::detail
