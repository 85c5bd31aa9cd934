#include "sched/worker_pool.h"

#include <algorithm>
#include <exception>

#include "base/tuning.h"
#include "platform/thread.h"

namespace plait::detail {
namespace {

/// A *ticket* is a oneTBB task that makes its thread a worker. It may outlive its pool, so it
/// carries only a number.
struct Tickets {
  Mutex mutex;
  std::vector<std::pair<std::uint64_t, WorkerPool*>> pools PLAIT_GUARDED_BY(mutex);
  Atomic<int> out = 0;  ///< Enqueued or running, of all pools.
};

/// Never destroyed: oneTBB's workers may come here while statics go.
Tickets& tickets() {
  static auto* const instance = new Tickets;
  return *instance;
}

void withdraw(const WorkerPool* pool) noexcept {
  Tickets& all = tickets();
  const Guard guard(all.mutex);
  std::erase_if(all.pools, [&](const auto& entry) { return entry.second == pool; });
}

constinit std::atomic<std::uint64_t> pool_count = 0;

}  // namespace

WorkerPool::WorkerPool(const Settings& settings, Runner& runner, Work& work, bool use_tbb)
    : settings_(settings),
      work_(work),
      id_(++pool_count),
      limit_(settings.threads),
      plain_threads_(settings, runner, "plait-worker", [this] { arrive(Role::plain_worker); }),
      fallback_(settings, runner, "plait-fallback", [this] { fall_back(); }) {
  for (unsigned number = slot_numbers(settings) - 1; number-- != 0;)
    free_numbers_.push_back(number);
  if (!use_tbb) return;
  Tickets& all = tickets();
  const Guard guard(all.mutex);
  arena_ =
      std::make_unique<Arena>(std::min(settings.threads, settings.cores) - 1, settings.threads + 1);
  all.pools.emplace_back(id_, this);
}

WorkerPool::~WorkerPool() {
  if (arena_) withdraw(this);
}

bool WorkerPool::reserved() const noexcept {
  return limit_ == settings_.cores && limit_ > 1 && sleepers_ == 0 && !program_idle_;
}

int WorkerPool::workers_allowed() const noexcept {
  if (stopped()) return 0;
  return limit_ + lent_ - (limit_ < settings_.cores ? 0 : std::max(callers_, reserved() ? 1 : 0));
}

void WorkerPool::publish() noexcept {
  PLAIT_ASSERT(invited_ >= 0 && invited_ <= searching_ && running_ >= 0 && callers_ >= 0);
  searchers_.store(searching_, std::memory_order_relaxed);
  const bool wanted = !stopped() && searching_ == 0 && free_slots() > 0 &&
                      (workers() < workers_allowed() || !falling_back_);
  if (wanted_.load(std::memory_order_relaxed) != wanted) wanted_.store(wanted);
  const bool surplus = stopped() || workers() > workers_allowed() || free_slots() < 0;
  if (this->surplus() != surplus) surplus_.store(surplus);
}

[[gnu::noinline]] void WorkerPool::wake(int count) noexcept {
  Guard guard(lock_);
  if (stopped()) return;
  if (arena_) {
    const Arena::Limit tbb = Arena::limit();
    limit_ = std::min(settings_.threads, tbb.set_by_host ? tbb.threads : INT_MAX);
    tbb_workers_ = std::min({tbb.threads, settings_.threads, settings_.cores}) - 1;
  }
  if (searching_ != 0 || free_slots() <= 0) return publish();
  count = std::clamp(std::min(workers_allowed() - workers(), free_slots()), 0, count);
  int plain = 0;
  for (int i = 0; i != count; ++i) plain += plain_ + plain == 0 || !reserve_ticket() ? 1 : 0;
  searching_ += count;
  invited_ += count;
  plain_ += plain;
  plain_invited_ += plain;
  wake_ups_.add(static_cast<std::uint64_t>(count));
  if (plain != count) invited_at_ = Clock::now();
  const bool call_fallback = (count == 0 || plain != count) && !std::exchange(falling_back_, true);
  guests_.fetch_add(1);
  publish();
  guard.unlock();

  for (int i = 0; i != plain; ++i) plain_threads_.call();
  for (int i = plain; i != count; ++i) {
    try {
      arena_->enqueue(on_ticket, id_);
    } catch (const std::exception&) {
      tickets().out.fetch_sub(1);  // It counts as late.
    }
  }
  if (call_fallback) fallback_.call();
  guests_.fetch_sub(1);
}

bool WorkerPool::reserve_ticket() noexcept {
  // oneTBB aborts if it is refused a thread, so it is not asked while one of ours is overdue.
  if (tbb_late_ || tbb_workers_ == 0 || plain_threads_.short_of_threads()) return false;
  if (tickets().out.fetch_add(1) < tbb_workers_) return true;
  tickets().out.fetch_sub(1);
  return false;
}

void WorkerPool::on_ticket(std::uint64_t pool_id) noexcept {
  Tickets& all = tickets();
  Guard guard(all.mutex);
  const auto found = std::ranges::find(all.pools, pool_id, [](const auto& e) { return e.first; });
  // A worker that oneTBB started before we asked for larger stacks is of no use.
  if (found == all.pools.end() || !has_full_stack()) return void(all.out.fetch_sub(1));
  WorkerPool& pool = *found->second;
  pool.guests_.fetch_add(1);
  guard.unlock();
  pool.arrive(Role::tbb_worker);
  pool.guests_.fetch_sub(1);
}

void WorkerPool::arrive(Role role) noexcept {
  {
    const Guard guard(lock_);
    const bool plain = role == Role::plain_worker;
    plain ? void(--plain_invited_) : void(tbb_late_ = false);
    if (invited_ == 0) {  // Another thread came first.
      plain ? void(--plain_) : void(tickets().out.fetch_sub(1));
      return;
    }
    --invited_;
  }
  work_.serve(role);
}

bool WorkerPool::leave(Role role, bool only_if_surplus) noexcept {
  {
    const Guard guard(lock_);
    if (only_if_surplus && workers() <= workers_allowed()) return false;
    --searching_;
    role == Role::plain_worker ? void(--plain_) : void(tickets().out.fetch_sub(1));
    if (role == Role::plain_worker || running_ == 0) program_idle_ = false;
    publish();
  }
  look_again();
  return true;
}

std::optional<unsigned> WorkerPool::acquire_slot(Role role, bool insist) noexcept {
  const Guard guard(lock_);
  if (role == Role::caller) program_idle_ = false;
  const bool gets_one = !stopped() && free_slots() > (insist ? -1 : 0);
  if (gets_one && role == Role::caller) {
    ++callers_;
    caller_visits_.add();
  } else if (gets_one) {
    --searching_;
    ++running_;
  }
  publish();
  if (!gets_one) return std::nullopt;
  if (free_numbers_.empty()) return slot_numbers(settings_) - 1;
  const unsigned number = free_numbers_.back();
  free_numbers_.pop_back();
  return number;
}

void WorkerPool::release_slot(Role role, unsigned slot) noexcept {
  {
    const Guard guard(lock_);
    if (slot != slot_numbers(settings_) - 1) free_numbers_.push_back(slot);
    if (role == Role::caller) {
      --callers_;
    } else {
      --running_;
      ++searching_;
    }
    publish();
  }
  look_again();
}

void WorkerPool::run_in_arena(unsigned slot, FunctionRef<void()> work) noexcept {
  if (!arena_) return work();
  // The arena has a place for each number but the shared one. Without a place, oneTBB would block.
  slot == slot_numbers(settings_) - 1 ? Arena::isolate(work) : arena_->run(work);
}

/// oneTBB's workers may be busy with the host's tasks.
void WorkerPool::replace_late_workers() noexcept {
  Guard guard(lock_);
  const int late = invited_ - plain_invited_;
  if (late <= 0 || Clock::now() - invited_at_ < tuning::fallback_delay) return;
  tbb_late_ = true;
  plain_ += late;
  plain_invited_ += late;
  guard.unlock();
  for (int i = 0; i != late; ++i) plain_threads_.call();
}

void WorkerPool::fall_back() noexcept {
  (void)work_.backlogged();
  for (bool again = true, pushing = false; again;) {
    const EventCount::Key key = stopping_.prepare_wait();
    if (stopped_.load()) return;
    // Each look interrupts a thread, and a busy pusher mostly ends in a wait, which needs none.
    stopping_.wait(key, tuning::fallback_delay * (pushing ? 4 : 1));
    replace_late_workers();
    const bool backlogged = work_.backlogged();
    const bool has_work = backlogged || work_.has_work();

    Guard guard(lock_);
    pushing = std::exchange(program_busy_, false);
    if (backlogged && !pushing && callers_ + searching_ == 0) program_idle_ = true;
    again = falling_back_ =
        invited_ > plain_invited_ || (reserved() && (pushing || (has_work && free_slots() > 0)));
    publish();
    guard.unlock();
    look_again();
  }
}

void WorkerPool::note_program_busy() noexcept {
  const Guard guard(lock_);
  program_busy_ = true;
  program_idle_ = false;
  publish();
}

void WorkerPool::count_sleepers(int change) noexcept {
  {
    const Guard guard(lock_);
    sleepers_ += change;
    program_idle_ = false;
    publish();
  }
  look_again();
}

void WorkerPool::count_lent(int change) noexcept {
  {
    const Guard guard(lock_);
    lent_ += change;
    publish();
  }
  look_again();
}

bool WorkerPool::busy() noexcept {
  const Guard guard(lock_);
  return running_ + callers_ > lent_;
}

bool WorkerPool::saturated() noexcept {
  const Guard guard(lock_);
  return free_slots() <= 0;
}

bool WorkerPool::retry_threads(bool stand_in) noexcept {
  const bool no_fallback = fallback_.retry(false);
  if (no_fallback && stand_in) replace_late_workers();
  return plain_threads_.retry(stand_in) || no_fallback;
}

void WorkerPool::stop() noexcept {
  if (arena_) withdraw(this);
  Guard guard(lock_);
  stopped_ = true;
  searching_ -= std::exchange(invited_, 0);
  publish();
  // An absent thread is calling `exit`, perhaps from a loop whose owner will never go on.
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(100);
  for (Backoff backoff; workers() + callers_ > lent_ && (lent_ == 0 || Clock::now() < deadline);
       guard.lock()) {
    guard.unlock();
    backoff();
  }
  const bool any_absent = lent_ != 0;
  guard.unlock();
  stopping_.notify();
  fallback_.stop();
  if (any_absent) return;
  plain_threads_.stop();
  for (Backoff backoff; guests_.load() != 0;) backoff();
  arena_ = nullptr;
}

void WorkerPool::disown() noexcept {
  stopped_ = true;
  wanted_ = false;
  surplus_ = true;
  lock_.reset();
}

}  // namespace plait::detail
