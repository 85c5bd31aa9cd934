#include "sched/arena.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <oneapi/tbb/task_scheduler_observer.h>

#include <atomic>
#include <climits>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/tsan.h"
#include "platform/machine.h"

namespace plait::detail {
namespace {

using TbbContext = tbb::task_group_context;

void mark_release(void* address) noexcept {
  if (__tsan_release != nullptr) __tsan_release(address);
}
void mark_acquire(void* address) noexcept {
  if (__tsan_acquire != nullptr) __tsan_acquire(address);
}

// oneTBB clears memory that it may have had from another arena. ThreadSanitizer sees the `memset`s,
// but not the locks of oneTBB's allocator, so it needs one that it can see.
constinit std::mutex recycling;

/// oneTBB gives each thread that comes to it an arena of its own, with such memory.
void introduce_thread() {
  static constinit thread_local bool introduced = false;
  if (introduced) [[likely]]
    return;
  introduced = true;
  if (tsan::must_tell()) tsan::ignore_end_of_thread();  // There oneTBB destroys that arena.
  const std::lock_guard lock(recycling);
  tbb::this_task_arena::isolate([] {});
}

// oneTBB's workers get their stacks when they start, which the host may bring about. Of several
// such controls the largest wins, so this takes nothing from the host. It lasts as long as the
// process, since engines may be used from static destructors.
[[gnu::used]] const auto* const full_stacks =
    new tbb::global_control(tbb::global_control::thread_stack_size, main_stack_size());

constinit thread_local bool is_serving = false;
constinit thread_local bool is_worker_inside = false;

/// Notes which of oneTBB's workers are in an arena, and keeps them on its `cores`, if it has any.
class Observer final : public tbb::task_scheduler_observer {
 public:
  Observer(tbb::task_arena& arena, const cpu_set_t* cores)
      : task_scheduler_observer(arena), cores_(cores) {
    observe(true);
    mark_release(this);
  }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  /// A worker that left afterwards would count as inside, and stay pinned, for good. Until then it
  /// would hold memory of oneTBB's where no leak checker can see it.
  ~Observer() override {
    std::unique_lock lock(mutex_);
    closed_ = true;
    all_left_.wait(lock, [this] { return inside_ == 0; });
    lock.unlock();
    observe(false);
    // That has waited for a worker that came too late to count, but ThreadSanitizer cannot see it.
    lock.lock();
  }

  void on_scheduler_entry(bool is_worker) override {
    if (!is_worker) return;
    mark_acquire(this);
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    ++inside_;
    is_worker_inside = true;
    if (cores_ == nullptr) return;
    home = thread_affinity();
    sched_setaffinity(0, sizeof *cores_, cores_);
  }
  void on_scheduler_exit(bool is_worker) override {
    if (!is_worker || !std::exchange(is_worker_inside, false)) return;
    if (cores_ != nullptr) sched_setaffinity(0, sizeof home, &home);
    const std::lock_guard lock(mutex_);
    if (--inside_ == 0) all_left_.notify_all();
  }

 private:
  static inline constinit thread_local cpu_set_t home = {};
  const cpu_set_t* const cores_;
  std::mutex mutex_;
  std::condition_variable all_left_;
  int inside_ = 0;
  bool closed_ = false;
};

}  // namespace

struct Arena::State {
  State(int workers, int others, const cpu_set_t* binding) : has_workers(workers != 0) {
    const std::lock_guard lock(recycling);
    // At equal priority, a worker would come straight back here whatever the host's arenas want.
    arena.initialize(workers + others, static_cast<unsigned>(others),
                     tbb::task_arena::priority::low);
    for (int slot = 0; slot != workers + others; ++slot) groups.emplace_back(context);
    never_run.reserve(static_cast<std::size_t>(others));
    if (has_workers) observer.emplace(arena, binding);
  }

  [[nodiscard]] auto wrap(ArenaTask task) noexcept {
    if (task.subject != nullptr) mark_release(task.subject);
    return [this, task] {
      mark_acquire(this);
      if (task.subject != nullptr) mark_acquire(task.subject);
      task.function(task.owner, task.subject, task.number);
    };
  }
  /// oneTBB counts a group's tasks in one word, so each slot spawns into a group of its own.
  struct alignas(128) SlotGroup : tbb::task_group {
    using task_group::task_group;
  };

  const bool has_workers;
  tbb::task_arena arena;
  TbbContext context{TbbContext::isolated, TbbContext::fp_settings | TbbContext::concurrent_wait};
  std::deque<SlotGroup> groups;
  std::optional<Observer> observer;

  std::mutex mutex;
  std::vector<tbb::task_handle> never_run;  ///< One for each thread in `serve` to wait for.
  std::atomic<bool> has_servers = false;    ///< Whether that holds any.
};

Arena::Arena(int workers, int others, const cpu_set_t* binding)
    // Without workers, `enqueue` needs a slot.
    : state_(new State(workers, others + (workers == 0 ? 1 : 0), binding)) {}

Arena::~Arena() {
  // oneTBB counts a task as ended a moment after it has returned, and empty ones may be left.
  execute([this] {
    for (tbb::task_group& group : state_->groups) group.wait();
  });
  // ThreadSanitizer sees neither that wait, nor the lock on oneTBB's list of arenas.
  const tsan::Ignoring ignoring;
  delete state_;
}

void Arena::serve(FunctionRef<bool()> needed) noexcept {
  tbb::task_group group;
  {
    const std::lock_guard lock(state_->mutex);
    state_->never_run.push_back(group.defer([] {}));
    state_->has_servers = true;
  }
  // Either this sees that it is not needed, or the `dismiss` that follows the change sees the flag.
  if (!needed()) dismiss();
  is_serving = true;
  group.wait();
  is_serving = false;
}

void Arena::dismiss() noexcept {
  if (!state_->has_servers) return;
  const std::lock_guard lock(state_->mutex);
  state_->has_servers = false;
  state_->never_run.clear();
}

void Arena::start_workers() noexcept {
  mark_release(state_);
  if (state_->has_workers) state_->arena.enqueue([] {});
}

void Arena::enqueue(ArenaTask task) noexcept {
  introduce_thread();
  if (state_->has_workers) return state_->arena.enqueue(state_->wrap(task));
  // If the process may have no worker, oneTBB 2021.8 starts one for an enqueued task all the same.
  // Finding no slot, that worker would spin for good.
  const std::lock_guard lock(state_->mutex);
  state_->arena.execute([&] {
    tbb::task_group& group = state_->groups[slot()];
    group.run(state_->wrap(task));
    // A spawn has no fence, and so may miss a thread that is falling asleep. After one, the next
    // spawn either wakes that thread, or that thread has seen the first task.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    group.run([] {});
  });
}

// `execute` leaves the caller's isolation, so that no body takes up the task while it waits.
void Arena::spawn(ArenaTask task) noexcept {
  state_->arena.execute([&] { state_->groups[slot()].run(state_->wrap(task)); });
}

void Arena::execute(FunctionRef<void()> work) noexcept {
  introduce_thread();
  state_->arena.execute(work);
}

unsigned Arena::slot() noexcept {
  return static_cast<unsigned>(tbb::this_task_arena::current_thread_index());
}

bool Arena::holds_this_thread() noexcept { return is_serving || is_worker_inside; }

bool Arena::knows_this_thread() noexcept {
  return tbb::this_task_arena::current_thread_index() != tbb::task_arena::not_initialized;
}

const void* Arena::task_context() noexcept { return tbb::task::current_context(); }

void Arena::isolate(FunctionRef<void()> work) noexcept { tbb::this_task_arena::isolate(work); }

void Arena::isolate_from_host(FunctionRef<void()> work) noexcept {
  introduce_thread();
  TbbContext context(TbbContext::isolated, TbbContext::default_traits | TbbContext::fp_settings);
  tbb::task_group group(context);
  isolate([&] { group.run_and_wait(work); });
}

void Arena::parallel_for(std::int64_t count,
                         FunctionRef<void(std::int64_t, std::int64_t)> range) noexcept {
  using Range = tbb::blocked_range<std::int64_t>;
  TbbContext context(TbbContext::isolated);
  char begun = 0;
  char ended = 0;
  const auto run = [&](const Range& part) {
    mark_acquire(&begun);
    range(part.begin(), part.end());
    mark_release(&ended);
  };
  mark_release(&begun);
  tbb::parallel_for(Range(0, count), run, context);
  mark_acquire(&ended);
}

Arena::Limit Arena::limit() noexcept {
  const std::size_t value =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  const int threads = value > INT_MAX ? INT_MAX : static_cast<int>(value);
  static const int unlimited = tbb::info::default_concurrency();
  return {threads, threads != unlimited};
}

struct ArenaGroup::State {
  TbbContext context{TbbContext::isolated, TbbContext::concurrent_wait};
  tbb::task_group group{context};
};

ArenaGroup::ArenaGroup() : state_(new State) {}

ArenaGroup::~ArenaGroup() { delete state_; }

void ArenaGroup::run(ArenaTask task, ArenaGroup& outer) noexcept {
  mark_release(task.subject);
  // A deferred task counts in its group until its handle is destroyed, with this closure.
  state_->group.run(
      [task, own = state_, other = outer.state_, counted = outer.state_->group.defer([] {})] {
        mark_acquire(task.subject);
        task.function(task.owner, task.subject, task.number);
        mark_release(own);
        mark_release(other);
      });
}

void ArenaGroup::wait() noexcept {
  state_->group.wait();
  mark_acquire(state_);
}

}  // namespace plait::detail
