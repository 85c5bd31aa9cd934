#include "sched/arena.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <climits>
#include <mutex>

#include "platform/machine.h"
#include "platform/thread.h"

namespace plait::detail {
namespace {

// oneTBB clears memory that it may have had from another engine's arena. ThreadSanitizer sees the
// `memset`s, but not the locks of oneTBB's allocator, so it needs one that it can see.
constinit std::mutex recycling;

/// oneTBB gives each thread that comes to it an arena of its own, with such memory.
void introduce_thread() {
  static constinit thread_local bool introduced = false;
  if (introduced) return;
  introduced = true;
  const std::lock_guard lock(recycling);
  tbb::this_task_arena::isolate([] {});
}

}  // namespace

struct Arena::State {
  // Of several such controls the largest wins, so this takes nothing from a host.
  tbb::global_control stack{tbb::global_control::thread_stack_size, main_stack_size()};
  tbb::task_arena arena;
  bool has_workers = false;
};

Arena::Arena(int workers, int others) : state_(new State) {
  try {
    const std::lock_guard lock(recycling);
    // At equal priority, a worker that is handed back would come straight back here, whatever the
    // host's arenas want.
    state_->arena.initialize(workers + others, static_cast<unsigned>(others),
                             tbb::task_arena::priority::low);
  } catch (...) {
    delete state_;
    throw;
  }
}

Arena::~Arena() { delete state_; }

void Arena::enqueue(void (*task)(std::uint64_t), std::uint64_t argument) {
  const std::lock_guard lock(recycling);
  const auto send = [&] { state_->arena.enqueue([task, argument] { task(argument); }); };
  if (state_->has_workers) return send();
  state_->has_workers = true;
  const ScopedSignalMask blocked(SignalMask::all);  // For the workers that this may start.
  send();
}

// `execute` also leaves the caller's context, so that an algorithm in there starts one of its own.
void Arena::run(void (*function)(void*), void* argument) noexcept {
  introduce_thread();
  state_->arena.execute([&] { tbb::this_task_arena::isolate([&] { function(argument); }); });
}

void Arena::isolate(void (*function)(void*), void* argument) noexcept {
  introduce_thread();
  using Context = tbb::task_group_context;
  Context context(Context::isolated, Context::default_traits | Context::fp_settings);
  tbb::task_group group(context);
  tbb::this_task_arena::isolate([&] { group.run_and_wait([&] { function(argument); }); });
}

Arena::Limit Arena::limit() noexcept {
  const std::size_t value =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  const int threads = value > INT_MAX ? INT_MAX : static_cast<int>(value);
  static const int unlimited = tbb::info::default_concurrency();
  return {threads, threads != unlimited};
}

}  // namespace plait::detail
