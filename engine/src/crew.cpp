#include "crew.h"

#include <algorithm>
#include <chrono>

#include "core.h"
#include "process.h"

namespace plait::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 1ms;
constexpr int ticks_until_dormant = 100;
constexpr std::uint32_t ticks_until_hand_back = 16;
constexpr auto batch_interval = 6us;
constexpr auto search_interval = 500ns;
constexpr auto search_length = 200us;

/// oneTBB tasks of all engines, enqueued or running.
constinit std::atomic<int> arena_tasks = 0;

}  // namespace

/// One stay of one thread in a seat.
class Crew::Worker {
 public:
  Worker(Crew& crew, unsigned device, bool from_arena) noexcept
      : crew_(crew), core_(crew.core_), device_(device), from_arena_(from_arena) {
    current = &crew;
    guard_exit(from_arena);
    if (from_arena) (void)std::fesetenv(&core_.settings.float_modes);
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (binding_ != nullptr) sched_setaffinity(0, sizeof home_, &home_);
    current = nullptr;
  }

  void work() noexcept {
    const auto join_any = [&](const Operation& owner) { return start(owner); };
    for (Operation* op = nullptr;;) {
      if (crew_.epoch() != epoch_) [[unlikely]] {
        core_.hand_over(std::exchange(op, nullptr));
        if (!stay()) return;
      }
      if (op == nullptr) op = take();
      if (op != nullptr) {
        ++batch_;
        start(*op);
        op = core_.run(*op);
      } else if (!core_.loops.join(core_, join_any) && !search()) {
        return;
      }
    }
  }

 private:
  Operation* take() noexcept {
    if (batch_ != 0) {
      if (Operation* op = core_.take(all_devices, device_, false)) return op;
      // Each look takes cache lines from the pusher, so while it is busy, let a batch gather.
      Clock::time_point now = Clock::now();
      if (batch_ > 1 && !std::exchange(Frame::pushed, false) && now - looked_at_ < batch_interval) {
        now = spin_for(batch_interval - (now - looked_at_));
      }
      looked_at_ = now;
      batch_ = 0;
    }
    return core_.take(all_devices, device_);
  }

  bool start(const Operation& op) noexcept {
    if (searching_) [[unlikely]] {
      searching_ = false;
      Lock lock(crew_.lock_);
      --crew_.searching_;
      crew_.futile_ = 0;
      came_for_nothing_ = false;
      crew_.unlock_and_notify(lock, 2);  // Two, so that the crew doubles while work is left over.
    }
    if (core_.settings.bound != 0) [[unlikely]]
      bind(op.queue);
    return true;
  }

  void bind(unsigned device) noexcept {
    const Settings& settings = core_.settings;
    const cpu_set_t* binding =
        (settings.bound >> device & 1U) != 0 ? &settings.bindings[device] : nullptr;
    if (binding == binding_) return;
    if (binding_ == nullptr) sched_getaffinity(0, sizeof home_, &home_);
    sched_setaffinity(0, sizeof home_, binding == nullptr ? &home_ : binding);
    binding_ = binding;
  }

  /// Waits a little for work. Returns false if it has left its seat instead.
  bool search() noexcept {
    if (!searching_) {
      Lock lock(crew_.lock_);
      if (crew_.workers_ > crew_.seats_for_workers()) return leave(lock);
      searching_ = true;
      rivals_ = ++crew_.searching_;
      crew_.publish();
      dry_since_ = {};
      (void)flow_.saturated(core_.queues, Clock::now());
    }
    Clock::time_point now = spin_for(search_interval * rivals_);
    while (flow_.saturated(core_.queues, now) && crew_.epoch() == epoch_) {
      dry_since_ = now = spin_for(Flow::pause * rivals_);
    }
    looked_at_ = now;
    if (dry_since_ == Clock::time_point()) dry_since_ = now;
    const bool patient = core_.settings.may_spin() && !crew_.exclusive_;
    if (now - dry_since_ < (patient ? search_length : search_length / 20)) return true;
    Lock lock(crew_.lock_);
    if (crew_.keeps_seat_ && crew_.resting_ == 0) crew_.reserved_ = true;
    return leave(lock);
  }

  /// Moves on to the next device, unless the seat or the thread is needed elsewhere.
  bool stay() noexcept {
    epoch_ = crew_.epoch();
    device_ = (device_ + 1) % Device::max_cpus;
    batch_ = 0;
    Lock lock(crew_.lock_);
    if (crew_.workers_ > crew_.seats_for_workers()) return leave(lock);
    if (!from_arena_ || epoch_ - first_epoch_ < ticks_until_hand_back) return true;
    // A task that never ends would starve the host's arenas. Invite a successor and return.
    if (!searching_) ++crew_.searching_;
    ++crew_.invited_;
    crew_.publish();
    lock.unlock();
    unsigned next = 0;
    (void)core_.find_work(device_, next);
    if (!crew_.call_arena(next, true)) crew_.stand_ins_.call();
    return false;
  }

  bool leave(Lock& lock) noexcept {
    --crew_.workers_;
    if (searching_) --crew_.searching_;
    if (came_for_nothing_) crew_.futile_ = std::min(crew_.futile_ + 1, 2);
    crew_.unlock_and_notify(lock);
    return false;
  }

  Crew& crew_;
  Core& core_;
  unsigned device_;
  bool from_arena_;
  bool searching_ = true;
  bool came_for_nothing_ = true;
  int rivals_ = 1;  ///< Searchers look less often the more there are.
  Clock::time_point dry_since_;
  Clock::time_point looked_at_;
  std::uint64_t batch_ = 0;  ///< Operations run since then.
  Flow flow_;
  std::uint32_t first_epoch_ = crew_.epoch();
  std::uint32_t epoch_ = first_epoch_;
  const cpu_set_t* binding_ = nullptr;
  cpu_set_t home_{};
};

Crew::Crew(Core& core)
    : core_(core),
      exclusive_(core.settings.schedule != Schedule::parallel),
      // The shuffled schedule lets work gather, so that it has something to shuffle.
      keeps_seat_(exclusive_ ? core.settings.schedule == Schedule::shuffle
                             : core.settings.threads >= std::max(2, core.settings.cores)),
      seats_(exclusive_ ? 1 : core.settings.threads),
      reserved_(keeps_seat_),
      stand_ins_(core.settings, "plait-worker",
                 [this] { arrive(epoch() % Device::max_cpus, false); }),
      monitor_(core.settings, "plait-monitor", [this] { monitor(); }) {}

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
  const Arena::Limit limit = Arena::limit();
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
  Worker(*this, device, from_arena).work();
}

bool Crew::enter(Caller caller) noexcept {
  guard_exit();
  Entry entry = try_enter(caller, false);
  if (entry != Entry::full) return entry == Entry::seated;
  Backoff backoff;
  if (caller == Caller::serial) {
    while (try_enter(caller, false) == Entry::full) backoff();
    return true;
  }
  if (caller == Caller::waiter || exclusive_) return false;
  // A worker leaves after its current body. If that is a long one, help all the same.
  const Clock::time_point deadline = Clock::now() + 2 * tick;
  unsigned device = 0;
  while (entry == Entry::full && core_.pending() >= Core::window && core_.find_work(0, device)) {
    backoff();
    entry = try_enter(caller, Clock::now() > deadline);
  }
  return entry == Entry::seated;
}

Crew::Entry Crew::try_enter(Caller caller, bool force) noexcept {
  const std::lock_guard lock(lock_);
  const bool full = workers_ + callers_ >= seats_ + lent_;
  if (caller == Caller::pusher) {
    if (searching_ != 0) return Entry::needless;  // An idle worker will take the work.
    reserved_ = pusher_helped_ = true;
    overdue_ = full && !exclusive_ && (force || overdue_);
    if (full) epoch_.fetch_add(1, std::memory_order_relaxed);
    if (full && !overdue_) return Entry::full;
  } else if (full) {
    if (invited_ == 0 || workers_ + callers_ > seats_ + lent_) return Entry::full;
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
  if (caller == Caller::pusher || keeps_seat_) reserved_ = true;
  unlock_and_notify(lock);
}

void Crew::count_resting(int change) noexcept {
  retry_threads();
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

bool Crew::busy() noexcept {
  const std::lock_guard lock(lock_);
  return workers_ - searching_ + callers_ - lent_ > 0;
}

void Crew::retry_threads() noexcept {
  monitor_.retry();
  stand_ins_.retry();
  for (const std::unique_ptr<SideLane>& lane : core_.side_lanes) lane->retry();
}

void Crew::monitor() noexcept {
  // A program that pushes this often in a tick is taken to be using its core.
  const std::uint64_t busy_pushes = exclusive_ ? 1 : 32;
  const int patience = exclusive_ ? 50 : 1;
  std::uint64_t pushes = core_.outside_pushes.load(std::memory_order_relaxed);
  std::uint64_t late_arrival = UINT64_MAX;
  for (int quiet = 0, idle = 0; idle < ticks_until_dormant;) {
    const std::uint32_t ticket = alarm_.ticket();
    if (const std::lock_guard lock(lock_); stopped_) return;
    alarm_.sleep(ticket, tick);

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
    if (pushing) reserved_ = resting_ == 0 || reserved_;
    if (quiet == patience && (work || !keeps_seat_)) reserved_ = false;
    // oneTBB's workers may be busy with the host's tasks.
    const bool late = invited_ != 0 && arrivals_ == late_arrival;
    late_arrival = invited_ != 0 ? arrivals_ : UINT64_MAX;
    idle = work || pushes != before || workers_ + callers_ != 0 ? 0 : idle + 1;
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
  const std::lock_guard lock(arena_mutex_);
  arenas_closed_ = true;
  arenas_ = {};
}

void Crew::disown() noexcept {
  stopped_ = true;
  wanted_ = false;
  ++epoch_;
  lock_.unlock();
}

}  // namespace plait::detail
