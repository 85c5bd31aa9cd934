#include "sched/cpu_device.h"

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <thread>

#include "base/poller.h"
#include "base/text.h"
#include "plait/engine/error.h"
#include "platform/thread.h"
#include "sched/worker.h"

namespace plait::detail {
namespace {

/// Beside its plain threads, an arena has a slot for a caller, and one for a thread that stands in
/// for a body that calls `exit`.
constexpr int spare_slots = 2;

const cpu_set_t* binding_of(const Settings& settings, unsigned cpu) noexcept {
  if (cpu >= settings.bindings.size() || CPU_COUNT(&settings.bindings[cpu]) == 0) return nullptr;
  return &settings.bindings[cpu];
}

}  // namespace

CpuDevice::CpuDevice(Shared& shared, unsigned cpu)
    : shared_(shared),
      cpu_(cpu),
      binding_(binding_of(shared.settings, cpu)),
      concurrency_(
          std::min(shared.settings.threads, binding_ != nullptr ? CPU_COUNT(binding_) : INT_MAX),
          shared.limit),
      place_{&shared.executor, &shared.runner, this, &shared.indices, concurrency_.threads > 1},
      // The arena may add a slot of its own, and the last is for the threads outside.
      slots_(static_cast<std::size_t>(concurrency_.threads + spare_slots + 2)),
      threads_(shared.settings, shared.runner, "plait-worker", [this] {
        if (binding_ != nullptr) sched_setaffinity(0, sizeof *binding_, binding_);
        arena_->execute([this] { serve(); });
      }) {
  for (Slot& slot : slots_) slot.device = this;
  watcher_.cpu = static_cast<std::uint8_t>(cpu);

  {
    const ScopedFloatModes modes(shared.settings.float_modes);
    arena_.emplace(concurrency_.workers, concurrency_.plain() + spare_slots, binding_);
  }

  // oneTBB aborts if it is refused a thread, so it is not asked unless one of ours could start.
  threads_.call();
  if (threads_.short_of_threads()) {
    throw Error("the system refused a thread for " +
                name_of_device(Device::cpu(static_cast<int>(cpu))));
  }
  for (int i = 1; i != concurrency_.plain(); ++i) threads_.call();
  const ScopedSignalMask blocked(SignalMask::all);
  arena_->start_workers();
}

// In oneTBB's wait, a thread that is not one of its workers spins for about a millisecond before it
// sleeps. So a plain thread is in there only while some ticket has not ended.
void CpuDevice::serve() noexcept {
  const auto needed = [this] { return outstanding() != 0; };
  const auto woken = [&] { return needed() || finished_.load(); };
  while (!finished_.load()) {
    arena_->serve(needed);
    // A message may bring the next job.
    bool polled = false;
    for (const auto end = Clock::now() + tuning::spin_time; !woken();) {
      polled = poll_library();
      if (woken() || !(polled || shared_.settings.may_spin()) || Clock::now() >= end) break;
      std::this_thread::yield();
    }
    if (polled && !woken()) leave_polling();
    has_work_.wait_until(woken);
  }
}

void CpuDevice::count_issued(Slot& issuer, std::size_t count) noexcept {
  issuer.issued.fetch_add(count);
  issuer.unstarted.fetch_add(static_cast<int>(count));
  has_work_.notify();
}

void CpuDevice::count_ended(Slot& slot) noexcept {
  slot.ended.fetch_add(1);
  if (slot.unstarted.load() == 0 && slots_.back().unstarted.load() == 0 && outstanding() == 0)
    arena_->dismiss();
}

void CpuDevice::run_ticket(Slot& issuer, const auto& work) noexcept {
  Slot& slot = slots_[Arena::slot()];
  EventCount& stopper = parking_spot(this);
  slot.in_ticket.store(true, std::memory_order_relaxed);
  issuer.unstarted.fetch_sub(1);
  work(slot);
  count_ended(slot);
  slot.in_ticket.store(false);  // The device may now be destroyed.
  stopper.notify();
}

void CpuDevice::submit(JobList ready) noexcept {
  // Once the last job has ended the engine may stop, which must wait for this call.
  EventCount& stopper = parking_spot(this);
  submitting_.fetch_add(1);
  if (!stopped_.load()) issue(ready, nullptr);
  submitting_.fetch_sub(1);
  stopper.notify();
}

void CpuDevice::issue(JobList ready, Slot* slot) noexcept {
  JobHeap urgent;
  JobList ordinary;
  while (Job* const job = ready.pop_front()) {
    // Without workers, an arena takes its newest task first whoever made it, and old work would
    // starve.
    if (!job->ordinary() || concurrency_.workers == 0) {
      urgent.push(*job);
    } else {
      ordinary.push_back(*job);
    }
  }
  if (urgent.top() != nullptr) urgent_.add(urgent);
  issue_tickets(ordinary, slot != nullptr ? *slot : slots_.back());
  if (urgent.top() != nullptr) advertise_urgent();
}

void CpuDevice::issue_tickets(JobList ready, Slot& issuer) noexcept {
  while (!ready.empty()) {
    std::array<Ticket, 256> tickets;
    std::size_t count = 0;
    for (; count != tickets.size() && !ready.empty(); ++count) {
      Job* const job = ready.pop_front();
      tickets[count] = {job, job->seq};
    }
    count_issued(issuer, count);
    for (const auto [job, seq] : std::span(tickets).first(count))
      job->unclaimed.store(seq, std::memory_order_release);
    send(std::span(tickets).first(count), issuer);
  }
}

void CpuDevice::send(std::span<const Ticket> tickets, Slot& issuer) noexcept {
  const auto start = [&](ArenaTask task) {
    if (&issuer == &slots_.back()) {
      arena_->enqueue(task);
    } else {
      arena_->spawn(task);
    }
  };
  if (auto* const bundle =
          tickets.size() > 2 ? new (std::nothrow) Ticket[tickets.size()] : nullptr) {
    std::ranges::copy(tickets, bundle);
    return start({on_bundle, &issuer, bundle, tickets.size()});
  }
  for (const auto [job, seq] : tickets) start({on_ticket, &issuer, job, seq});
}

// oneTBB turns to enqueued tasks only when a thread has none of its own.
bool CpuDevice::yields_to_outside(Slot& slot, Slot& issuer, std::size_t count) noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  Slot& outside = slots_.back();
  if (&issuer == &outside) {
    slot.slice_start.store({}, relaxed);
    slot.slice_over.store(false, relaxed);
  }
  if (!slot.slice_over.load(relaxed) || outside.unstarted.load(relaxed) == 0) return false;
  issuer.hand_over(count, outside);
  return true;
}

// A bundle is halved as a loop's range is, so that a thief gets many neighbours with one steal.
void CpuDevice::on_bundle(void* issuer, void* tickets, std::uint64_t count) noexcept {
  Slot& source = *static_cast<Slot*>(issuer);
  CpuDevice& self = *source.device;
  Slot& slot = self.slots_[Arena::slot()];
  std::unique_ptr<Ticket[]> bundle(static_cast<Ticket*>(tickets));
  if (self.yields_to_outside(slot, source, count))
    return self.arena_->enqueue({on_bundle, &self.slots_.back(), bundle.release(), count});
  source.hand_over(count - 1, slot);
  for (; count > 1; count -= count / 2)
    self.send({bundle.get() + (count - (count / 2)), count / 2}, slot);
  const Ticket first = bundle[0];
  bundle = nullptr;
  on_ticket(issuer, first.job, first.seq);
}

void CpuDevice::on_ticket(void* issuer, void* job, std::uint64_t seq) noexcept {
  Slot& source = *static_cast<Slot*>(issuer);
  CpuDevice& self = *source.device;
  if (self.yields_to_outside(self.slots_[Arena::slot()], source, 1))
    return self.arena_->enqueue({on_ticket, &self.slots_.back(), job, seq});
  self.run_ticket(source, [&](Slot& slot) {
    Worker(self, slot, nullptr).run_ticket(static_cast<Job*>(job), seq);
  });
}

void CpuDevice::start(OfferedWork& work) noexcept {
  count_issued(slots_.back(), 1);
  arena_->enqueue({on_offered_work, this, &work});
}

void CpuDevice::on_offered_work(void* device, void* work, std::uint64_t /*unused*/) noexcept {
  CpuDevice& self = *static_cast<CpuDevice*>(device);
  self.run_ticket(self.slots_.back(), [&](Slot& /*slot*/) {
    self.advertise_urgent();
    IsolatedRegion::run(self.place_, [&] { static_cast<OfferedWork*>(work)->run(); });
  });
}

void CpuDevice::add_urgent(JobHeap jobs) noexcept {
  urgent_.add(jobs);
  advertise_urgent();
}

// A thread that adds a job of negative priority then counts the tickets, and one that starts a
// ticket then looks at the queue. So whichever comes last finds that the job may start.
CpuDevice::Top CpuDevice::least_startable() const noexcept {
  const bool nothing_else = urgent_.top() == Top::negative && !has_queued() && ring_.empty();
  return nothing_else ? Top::negative : Top::zero;
}

void CpuDevice::advertise_urgent() noexcept {
  if (urgent_.top() < least_startable() || urgent_has_ticket_.exchange(true)) return;
  count_issued(slots_.back(), 1);
  arena_->enqueue({on_ticket, &slots_.back()});
}

std::uint64_t CpuDevice::drained() const noexcept {
  std::uint64_t sum = 0;
  for (const Slot& slot : slots_) sum += slot.drained.load(std::memory_order_relaxed);
  return sum;
}

std::uint64_t CpuDevice::link_oldest(JobList& ready) noexcept {
  Job* const job = take_unlinked(true).job;
  if (job == nullptr) return 0;
  const std::uint64_t seq = job->seq;
  if (shared_.runner.link(*job) == nullptr) ready.push_back(*job);
  return seq;
}

void CpuDevice::unbatch(const Job& job, JobList& ready) noexcept {
  if (grains_.of(job.body_class) < Grain::small) return;
  const std::uint64_t last = job.seq;
  std::uint64_t linked = link_oldest(ready);
  while (linked != 0 && linked < last) linked = link_oldest(ready);
}

Job& CpuDevice::appoint_watcher(std::uint64_t seq) noexcept {
  watcher_.seq = seq;
  return watcher_;
}

// A pusher adds to the ring and reads the flag under the producers' lock. If it takes that after
// the barrier below, it sees the flag clear. If it took it before, its job is seen here.
bool CpuDevice::try_resign() noexcept {
  if (!ring_.empty()) return false;
  watched_.store(false);
  shared_.producers.lock();
  shared_.producers.unlock();
  return ring_.empty() || watched_.exchange(true);
}

bool CpuDevice::has_queued() const noexcept {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.unstarted.load() != 0; });
}

// A ticket is issued before it ends, so reading the ends first never gives too few.
std::uint64_t CpuDevice::outstanding() const noexcept {
  std::uint64_t ended = 0;
  for (const Slot& slot : slots_) ended += slot.ended.load();
  std::uint64_t issued = 0;
  for (const Slot& slot : slots_) issued += slot.issued.load();
  return issued - ended;
}

int CpuDevice::running() const noexcept {
  const auto in_ticket = [](const Slot& slot) { return slot.in_ticket.load(); };
  return static_cast<int>(std::ranges::count_if(slots_, in_ticket));
}

bool CpuDevice::stays_full() const noexcept {
  const auto is_long = [](const Slot& slot) { return slot.in_long_body.load(); };
  return std::ranges::any_of(slots_, is_long) &&
         outstanding() >= static_cast<std::uint64_t>(shared_.settings.cores);
}

void CpuDevice::add_stats(EngineStats& stats) const noexcept {
  for (const Slot& slot : slots_) {
    stats.run += slot.run.load(std::memory_order_relaxed);
    stats.bypassed += slot.bypassed.load(std::memory_order_relaxed);
    stats.batched += slot.batched.load(std::memory_order_relaxed);
  }
  stats.wake_ups += slots_.back().issued.load();
}

void CpuDevice::replace_exiting_thread() noexcept {
  if (has_stand_in_.exchange(true)) return;
  if (!place_.parallel) only_body_.unlock();
  threads_.call();
}

void CpuDevice::stop() noexcept {
  stopped_.store(true);
  parking_spot(this).wait_until(
      [this] { return submitting_.load() == 0 && outstanding() == 0 && running() == 0; });
  finished_.store(true);
  has_work_.notify();
  threads_.stop();
  arena_.reset();
}

}  // namespace plait::detail
