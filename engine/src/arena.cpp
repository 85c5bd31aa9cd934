#include "arena.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <climits>
#include <mutex>

namespace plait::detail {

struct Arena::State {
  tbb::task_arena arena;
};

// At equal priority, a worker that is handed back would come straight back here, whatever the
// host's arenas want.
Arena::Arena(int workers)
    : state_(new State{tbb::task_arena(workers, 0, tbb::task_arena::priority::low)}) {}

Arena::~Arena() { delete state_; }

void Arena::enqueue(Task task, std::uint64_t argument) {
  // Here oneTBB clears memory that it may have had from another engine's arena. ThreadSanitizer
  // sees the `memset`s, but not the locks of oneTBB's allocator, so it needs one that it can see.
  static constinit std::mutex recycling;
  const std::lock_guard lock(recycling);
  state_->arena.enqueue([task, argument] { task(argument); });
}

Arena::Limit Arena::limit() noexcept {
  const std::size_t value =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  const int threads = value > INT_MAX ? INT_MAX : static_cast<int>(value);
  static const int unlimited = tbb::info::default_concurrency();
  return {threads, threads != unlimited};
}

}  // namespace plait::detail
