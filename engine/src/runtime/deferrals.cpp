#include "runtime/deferrals.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "base/text.h"
#include "platform/float_modes.h"
#include "platform/thread.h"
#include "runtime/call_frame.h"
#include "runtime/runtime.h"

namespace plait::detail {
namespace {

constexpr std::uint64_t bit(unsigned number) noexcept { return std::uint64_t{1} << number; }

/// Whether one of the last few accesses is to the same parts, and in this mode. A loop over a view
/// of many tiles then lists those only once.
bool is_listed(std::span<const Access> listed, const Access& access, Mode mode) noexcept {
  return std::ranges::any_of(
      listed.last(std::min<std::size_t>(listed.size(), 32)), [&](const Access& other) {
        return Internals::variable(other) == Internals::variable(access) &&
               Internals::extent(other) == Internals::extent(access) && other.mode() == mode;
      });
}

void reserve_more(auto& list, std::size_t more) {
  if (list.capacity() - list.size() < more) list.reserve((2 * list.size()) + (4 * more));
}

}  // namespace

bool may_run_built_in(const Settings& settings) noexcept {
  constexpr std::size_t stack = 256 << 10;  // Their buffers take up to about 100 KiB of it.
  return settings.schedule == Schedule::parallel && !CallFrame::active() &&
         float_controls() == settings.float_controls && own_stack().size >= stack;
}

bool Deferrals::defer(AccessList accesses, AddDeferred add) {
  if (runtime_.settings().schedule != Schedule::parallel || CallFrame::active()) return false;
  runtime_.prepare_push(accesses, "push");
  const auto number = static_cast<unsigned>(thread_number() % slot_count);
  OrderLock lock(runtime_.tracker().lock());
  const bool opens = (open_ & bit(number)) == 0;
  if (opens) runtime_.backpressure().admit(lock, 0);
  if (!runtime_.accepts_pushes(lock)) return false;
  if (!timer_) {
    timer_ = std::make_unique<ThreadPool>(runtime_.settings(), runtime_.dispatcher(), "plait-timer",
                                          [this] { close_when_idle(); });
  }
  if (open_ != bit(number)) close(lock, conflicts(accesses) & ~bit(number));
  while (!try_add(lock, number, accesses, add)) close(lock, bit(number));

  const bool starts_timer = !ticking_;
  ticking_ = true;
  ThreadPool& timer = *timer_;
  lock.unlock();
  if (starts_timer) {
    timer.call();
  } else if (opens) {
    timer.retry(false);  // The system may have refused it a thread.
  }
  return true;
}

std::uint64_t Deferrals::conflicts(AccessList accesses) noexcept {
  std::uint64_t slots = 0;
  for (const Access& access : accesses) slots |= conflicts(access);
  return slots;
}

/// The obstacle that waiting for `earlier` would meet. Its record is null if there is none.
OpRef Deferrals::obstacle_behind(const OrderLock& lock, OpRef earlier) const noexcept {
  const DependencyTracker& tracker = runtime_.tracker();
  if (!tracker.is_pending(lock, earlier)) return {};
  if (earlier.op->built_in == BuiltIn::no) return earlier;
  Operation* const obstacle = earlier.op->obstacle;
  const bool pending = obstacle != nullptr && obstacle->status.number() <= earlier.seq;
  return pending ? OpRef{obstacle, obstacle->seq} : OpRef();
}

void Deferrals::note_obstacle(const OrderLock& lock, Operation& op) const noexcept {
  op.obstacle = nullptr;
  for (Operation* earlier : op.predecessors) {
    Operation* const found = obstacle_behind(lock, {earlier, earlier->seq}).op;
    if (found == nullptr || found == op.obstacle) continue;
    // An operation that has several obstacles stands for them itself.
    op.obstacle = op.obstacle == nullptr ? found : &op;
  }
}

/// Whether the accesses meet the same obstacles as the slot does. Leaves theirs in `found_`.
bool Deferrals::has_same_obstacles(const OrderLock& lock, unsigned number, AccessList accesses) {
  DependencyTracker& tracker = runtime_.tracker();
  std::vector<OpRef>& obstacles = slots_[number].obstacles;
  const std::span<const Access> listed = slots_[number].accesses;
  bool follows_slot = false;
  found_.clear();
  for (const Access& access : accesses) {
    // Two uses of a variable with parts may have none in common.
    const bool has_parts = parts_of(whole_of(access)) != nullptr;
    if (has_parts ? is_listed(listed, access, Mode::write)
                  : (whole_of(access).deferred & written) != 0) {
      follows_slot = true;
    } else if (!has_parts || !obstacles.empty() || access.mode() != Mode::read ||
               !is_listed(listed, access, Mode::read)) {
      tracker.find_awaited(lock, access, found_);
    }
  }
  if (found_.empty() && obstacles.empty()) return true;

  for (OpRef& earlier : found_) earlier = obstacle_behind(lock, earlier);
  std::erase_if(found_, [](OpRef obstacle) { return obstacle.op == nullptr; });
  std::ranges::sort(found_, {}, &OpRef::seq);
  found_.resize(found_.size() - std::ranges::unique(found_, {}, &OpRef::seq).size());
  std::erase_if(obstacles,
                [&](OpRef old) PLAIT_UNCHECKED { return !tracker.is_pending(lock, old); });
  return std::ranges::includes(obstacles, found_, {}, &OpRef::seq, &OpRef::seq) &&
         (follows_slot || found_.size() == obstacles.size());
}

/// Returns false if the slot must be closed first.
bool Deferrals::try_add(const OrderLock& lock, unsigned number, AccessList accesses,
                        AddDeferred add) {
  Slot& slot = slots_[number];
  const std::uint64_t own = bit(number);
  if (!has_same_obstacles(lock, number, accesses)) {
    if ((open_ & own) != 0) return false;
    slot.obstacles = found_;
  }
  reserve_more(slot.accesses, accesses.size());
  reserve_more(slot.closure.handles, accesses.size());
  std::uint32_t first_uses = 0;
  for (std::size_t i = 0; i != accesses.size(); ++i) {
    if ((whole_of(accesses[i]).deferred & own) == 0) first_uses |= 1U << i;
  }
  if (!add(slot.closure.work, first_uses)) return false;

  for (const Access& access : accesses) {
    Variable& whole = whole_of(access);
    const bool writes = access.mode() != Mode::read;
    const std::uint64_t before = whole.deferred;
    whole.deferred |= writes ? own | written : own;
    if (writes) add_unshared(whole.version);
    if ((before & own) == 0) {
      whole.handles.fetch_add(1, std::memory_order_relaxed);
      slot.closure.handles.push_back(Internals::adopt(&whole));
    }
    const Mode mode = read_or_write(access.mode());
    if (whole.deferred == before &&
        (parts_of(whole) == nullptr || is_listed(slot.accesses, access, mode)))
      continue;
    slot.accesses.push_back(
        Internals::access(*Internals::variable(access), mode, Internals::extent(access)));
  }
  open_ |= own;
  grown_ |= own;
  return true;
}

[[gnu::noinline]] void Deferrals::close(OrderLock& lock, std::uint64_t slots, Operation** taken) {
  Dispatcher& dispatcher = runtime_.dispatcher();
  for (; slots != 0; slots &= slots - 1) {
    Operation& op = push(lock, static_cast<unsigned>(std::countr_zero(slots)));
    const bool ready = !any_pending_before(op.seq, op.predecessors);
    if (taken != nullptr && *taken == nullptr && ready && op.built_in >= BuiltIn::brief) {
      op.unchecked = 0;
      *taken = &op;
    } else if (dispatcher.append(lock, op)) {
      dispatcher.compute().flush(false);
    }
  }
}

void Deferrals::close_all_or_warn(OrderLock& lock) noexcept try {
  close_all(lock);
} catch (const std::exception& error) {
  warn(std::string("some array operators have not run: ") + error.what());
}

Operation& Deferrals::push(OrderLock& lock, unsigned number) {
  if (runtime_.ended()) throw Error("the engine has ended");
  Slot& slot = slots_[number];
  const BuiltInOptions options = slot.closure.work->close(runtime_.recorder().on());
  // Nothing else will use these, so there is nothing to order.
  std::erase_if(slot.accesses, [&](const Access& access) PLAIT_UNCHECKED {
    Variable& whole = whole_of(access);
    return is_dropped(access) &&
           !runtime_.tracker().must_wait(lock, Internals::access(whole, Mode::write)) &&
           !whole.failure;
  });
  const std::span<const Var> handles = slot.closure.handles;
  Operation& op =
      runtime_.push_own(lock, {.accesses = slot.accesses,
                               .body = {&ErasedBody<Closure, false>::type, &slot.closure},
                               .options = {.name = options.name, .always = true},
                               .site = options.site,
                               .built_in = built_in_for(options.work),
                               .deferred = true});
  for (const Var& handle : handles)
    Internals::variable(handle)->deferred &= ~(bit(number) | written);
  slot.accesses.clear();
  slot.last = {&op, op.seq};
  open_ &= ~bit(number);
  return op;
}

/// The timer's thread. It returns once a whole period has passed with nothing deferred.
void Deferrals::close_when_idle() noexcept {
  OrderLock lock(runtime_.tracker().lock());
  while (!stopped_ && (grown_ | open_) != 0) {
    grown_ = 0;
    const EventCount::Key key = stopping_.prepare_wait();
    lock.unlock();
    stopping_.wait(key, tuning::time_slice);
    lock.lock();
    for (unsigned number = 0; number != slot_count && !stopped_; ++number) {
      if ((open_ & ~grown_ & bit(number)) == 0) continue;
      // While its last operation runs, a thread may have paused only for lack of a core.
      const OpRef last = slots_[number].last;
      if (runtime_.tracker().is_pending(lock, last) && obstacle_behind(lock, last).op == nullptr)
        continue;
      try {
        close(lock, bit(number));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays open.
      }
    }
  }
  ticking_ = false;
}

void Deferrals::stop() noexcept {
  OrderLock lock(runtime_.tracker().lock());
  stopped_ = true;
  ThreadPool* const timer = timer_.get();
  lock.unlock();
  stopping_.notify();
  if (timer != nullptr) timer->stop();
}

void Deferrals::restart(const OrderLock&) {
  if (timer_) leak(timer_.release());
  ticking_ = false;
}

}  // namespace plait::detail
