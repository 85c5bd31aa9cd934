#include "crew.h"

#include <algorithm>
#include <chrono>

#include "core.h"
#include "process.h"
#include "worker.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 1ms;
constexpr int ticks_until_dormant = 100;

/// oneTBB tasks of all engines, enqueued or running.
constinit Atomic<int> arena_tasks = 0;

}  // namespace

Crew::Crew(Core& core)
    : core_(core),
      exclusive_(core.settings.schedule != Schedule::parallel),
      // The shuffled schedule lets work gather, so that it has something to shuffle.
      keeps_seat_(exclusive_ ? core.settings.schedule == Schedule::shuffle
                             : core.settings.threads >= std::max(2, core.settings.cores)),
      seats_(exclusive_ ? 1 : core.settings.threads),
      reserved_(keeps_seat_),
      stand_ins_(core, "plait-worker", [this] { arrive(epoch() % Device::max_cpus, false); }),
      monitor_(core, "plait-monitor", [this] { monitor(); }) {}

int Crew::seats_for_workers() const noexcept {
  return stopped_ ? 0 : seats_ + lent_ - std::max(callers_, reserved_ ? 1 : 0);
}

bool Crew::may_dawdle() const noexcept {
  return dawdling_.load() && Frame::current == nullptr && core_.pending() == 1;
}

void Crew::publish() noexcept {
  const bool dawdling = futile_ >= 2 && !dormant_;
  if (dawdling_.load(std::memory_order_relaxed) != dawdling) dawdling_.store(dawdling);
  const bool wanted =
      !stopped_ && (dormant_ || (searching_ == 0 && workers_ < seats_for_workers()));
  if (wanted_.load(std::memory_order_relaxed) != wanted) wanted_.store(wanted);
}

/// Ends every change that may free a seat or end a search: work added before it found no worker
/// wanted.
void Crew::unlock_and_notify(Lock& lock, int workers) noexcept {
  publish();
  lock.unlock();
  if (!wanted_.load()) return;
  core_.order.pass();
  recruit(workers);
}

void Crew::recruit(int workers) noexcept {
  unsigned device = 0;
  if (!core_.find_work(epoch() % Device::max_cpus, device)) return;
  read_host_limit();
  Lock lock(lock_);
  const bool was_dormant = std::exchange(dormant_, false);
  workers = searching_ != 0 ? 0 : std::clamp(seats_for_workers() - workers_, 0, workers);
  workers_ += workers;
  searching_ += workers;
  invited_ += workers;
  publish();
  lock.unlock();
  for (; workers != 0; --workers) {
    if (!call_arena(device, false)) stand_ins_.call();
  }
  if (was_dormant) monitor_.call();
}

void Crew::read_host_limit() noexcept {
  if (is_forked_child()) return;  // Its oneTBB has no workers, and its locks may be held.
  std::unique_lock in_use(arena_mutex_);
  if (arenas_closed_) return;
  const Arena::Limit limit = Arena::limit();
  in_use.unlock();
  arena_workers_.store(limit.threads - 1, std::memory_order_relaxed);
  if (exclusive_) return;
  const std::lock_guard lock(lock_);
  seats_ = std::min(core_.settings.threads, limit.set_by_host ? limit.threads : INT_MAX);
  if (seats_ == 1 && keeps_seat_ && !pusher_helped_) reserved_ = false;
}

bool Crew::call_arena(unsigned device, bool returning) noexcept {
  const int workers = arena_workers_.load(std::memory_order_relaxed);
  if (arena_tasks.fetch_add(1) - (returning ? 1 : 0) < workers) {
    try {
      const std::lock_guard lock(arena_mutex_);
      if (!arenas_closed_) {
        std::unique_ptr<Arena>& arena = arenas_[device];
        if (!arena) arena = std::make_unique<Arena>(std::min(workers, core_.settings.threads));
        arena->enqueue(arrive_from_arena, core_.id * Device::max_cpus + device);
        return true;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a stand-in comes instead.
    }
  }
  arena_tasks.fetch_sub(1);
  return false;
}

void Crew::arrive_from_arena(std::uint64_t ticket) noexcept {
  if (const std::shared_ptr<Core> core = find_engine(ticket / Device::max_cpus)) {
    core->crew->arrive(ticket % Device::max_cpus, true);
  }
  arena_tasks.fetch_sub(1);
}

void Crew::arrive(unsigned device, bool from_arena) noexcept {
  {
    const std::lock_guard lock(lock_);
    if (invited_ == 0) return;  // Another thread came first.
    --invited_;
    ++arrivals_;
  }
  current = this;
  Worker(core_, *this, device, from_arena).work();
  current = nullptr;
}

void Crew::found_work() noexcept {
  Lock lock(lock_);
  --searching_;
  futile_ = 0;
  unlock_and_notify(lock, 2);  // Two, so that the crew doubles while work is left over.
}

int Crew::begin_search() noexcept {
  const std::lock_guard lock(lock_);
  ++searching_;
  publish();
  return workers_ > seats_for_workers() ? 0 : searching_;
}

bool Crew::dismiss(Standing standing, bool only_if_surplus) noexcept {
  Lock lock(lock_);
  if (only_if_surplus && workers_ <= seats_for_workers()) return false;
  --workers_;
  if (standing != Standing::working) --searching_;
  if (standing == Standing::arrived) futile_ = std::min(futile_ + 1, 2);
  if (!only_if_surplus && keeps_seat_ && resting_ == 0) reserved_ = true;
  unlock_and_notify(lock);
  return true;
}

void Crew::replace(Standing standing, unsigned device) noexcept {
  {
    const std::lock_guard lock(lock_);
    if (standing == Standing::working) ++searching_;
    ++invited_;
    publish();
  }
  unsigned next = 0;
  (void)core_.find_work(device, next);
  if (!call_arena(next, true)) stand_ins_.call();
}

bool Crew::enter(Caller caller) noexcept {
  guard_exit();
  Entry entry = try_enter(caller, false);
  if (entry == Entry::seated) return true;
  Backoff backoff;
  if (caller == Caller::serial) {
    while (try_enter(caller, false) != Entry::seated) backoff();
    return true;
  }
  if (caller == Caller::waiter || exclusive_) return false;
  // A worker leaves after its current body, and an invited one comes soon. If not, help anyway.
  const Clock::time_point deadline = Clock::now() + 2 * tick;
  unsigned device = 0;
  while (entry != Entry::seated && entry != Entry::overfull && core_.find_work(0, device) &&
         core_.pending() >= Core::window * (entry == Entry::full ? 1 : 3)) {
    backoff();
    entry = try_enter(caller, Clock::now() > deadline);
  }
  return entry == Entry::seated;
}

Crew::Entry Crew::try_enter(Caller caller, bool force) noexcept {
  const std::lock_guard lock(lock_);
  const bool full = workers_ + callers_ >= seats_ + lent_;
  if (caller == Caller::pusher) {
    if (searching_ != 0 && !force) return Entry::needless;  // An idle worker will take the work.
    reserved_ = pusher_helped_ = true;
    overdue_ = full && !exclusive_ && (force || overdue_);
    if (full) epoch_.fetch_add(1, std::memory_order_relaxed);
    if (full && !overdue_) return Entry::full;
    if (workers_ + callers_ > seats_ + lent_) return Entry::overfull;
  } else if (full) {
    if (invited_ == 0 || workers_ + callers_ > seats_ + lent_) {
      if (caller == Caller::serial) {
        reserved_ = true;
        epoch_.fetch_add(1, std::memory_order_relaxed);
      }
      return Entry::full;
    }
    --invited_;  // Being here already, the caller takes the invited worker's seat.
    --searching_;
    --workers_;
  }
  ++callers_;
  publish();
  current = this;
  return Entry::seated;
}

void Crew::leave(Caller caller) noexcept {
  current = nullptr;
  Lock lock(lock_);
  --callers_;
  if (caller == Caller::pusher) pusher_helped_ = true;
  if (caller != Caller::waiter || keeps_seat_) reserved_ = caller != Caller::serial;
  unlock_and_notify(lock);
}

void Crew::count_resting(int change) noexcept {
  Lock lock(lock_);
  resting_ += change;
  reserved_ = keeps_seat_ && change < 0;
  unlock_and_notify(lock);
}

void Crew::lend() noexcept {
  Lock lock(lock_);
  ++lent_;
  unlock_and_notify(lock);
}

void Crew::reclaim() noexcept {
  for (Backoff backoff;; backoff()) {
    const std::lock_guard lock(lock_);
    if (exclusive_ && !stopped_ && workers_ + callers_ >= seats_ + lent_) continue;
    --lent_;
    publish();
    return;
  }
}

bool Crew::worth_spinning(Clock::duration dry, Clock::duration length) noexcept {
  if (exclusive_ || !core_.settings.may_spin()) return dry < length / 20;
  return dry < length || (dry < tick && core_.pending() > 1 && busy());
}

bool Crew::busy() noexcept {
  const std::lock_guard lock(lock_);
  return workers_ - searching_ + callers_ - lent_ > 0;
}

bool Crew::retry_threads() noexcept {
  const auto& [copy, blocking] = core_.side_lanes;
  return std::max({monitor_.retry(), stand_ins_.retry(), copy->retry(), blocking->retry(),
                   core_.streams.retry()});
}

/// Decides whether a seat is kept for the program's thread. Needs the lock.
void Crew::review_reservation(bool pushing, bool quiet, bool work, bool overdue) noexcept {
  if (pushing && resting_ == 0 && !exclusive_) reserved_ = true;
  if (overdue || (quiet && (work || !keeps_seat_))) reserved_ = false;
}

void Crew::monitor() noexcept {
  // A program that pushes this often in a tick is taken to be using its core.
  const std::uint64_t busy_pushes = exclusive_ ? 1 : 32;
  const int patience = exclusive_ ? 50 : 1;
  std::uint64_t pushes = core_.outside_pushes.load(std::memory_order_relaxed);
  std::uint64_t late_arrival = UINT64_MAX;
  for (int quiet = 0, idle = 0, crowded = 0, gathered = 0; idle < ticks_until_dormant;) {
    const std::uint32_t ticket = alarm_.ticket();
    if (const std::lock_guard lock(lock_); stopped_) return;
    // Each tick interrupts a body, and there is little to decide while every seat is taken.
    alarm_.sleep(ticket, crowded >= 3 ? 4 * tick : tick);

    read_host_limit();
    unsigned device = 0;
    const bool work = core_.find_work(0, device);
    const std::uint64_t before =
        std::exchange(pushes, core_.outside_pushes.load(std::memory_order_relaxed));
    Lock lock(lock_);
    const bool pushing =
        std::exchange(pusher_helped_, false) ||
        (keeps_seat_ && (seats_ > 1 || exclusive_) && pushes - before >= busy_pushes);
    quiet = pushing ? 0 : std::min(quiet + 1, patience);
    gathered = exclusive_ && work && workers_ + callers_ == 0 ? gathered + 1 : 0;
    // Work that has gathered gets the seat however steadily the program pushes.
    review_reservation(pushing, quiet == patience, work, gathered > 2 * patience);
    // oneTBB's workers may be busy with the host's tasks.
    const bool late = invited_ != 0 && arrivals_ == late_arrival;
    late_arrival = invited_ != 0 ? arrivals_ : UINT64_MAX;
    idle = work || pushes != before || workers_ + callers_ != 0 ? 0 : idle + 1;
    const int running = workers_ - searching_ + std::max(callers_, pushing ? 1 : 0);
    crowded =
        running >= seats_ + lent_ && core_.queues.only_first_used() ? std::min(crowded + 1, 3) : 0;
    if (idle == ticks_until_dormant) dormant_ = true;
    epoch_.fetch_add(1, std::memory_order_relaxed);
    unlock_and_notify(lock);
    if (late) stand_ins_.call();
    retry_threads();
  }
  core_.trim();
}

void Crew::stop() noexcept {
  for (Backoff backoff;; backoff()) {
    const std::lock_guard lock(lock_);
    stopped_ = true;
    workers_ -= std::exchange(invited_, 0);
    publish();
    epoch_.fetch_add(1, std::memory_order_relaxed);
    if (workers_ == 0) break;
  }
  alarm_.notify();
  monitor_.stop();
  stand_ins_.stop();
  close_arenas();
  arenas_ = {};
}

void Crew::close_arenas() noexcept {
  const std::lock_guard lock(arena_mutex_);
  arenas_closed_ = true;
}

void Crew::disown() noexcept {
  stopped_ = true;
  wanted_ = false;
  ++epoch_;
  lock_.unlock();
}

}  // namespace plait::detail
