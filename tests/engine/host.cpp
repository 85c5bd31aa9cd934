#include "engine/host.h"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <array>
#include <list>

namespace plait::testing {

int enqueue_for_each_worker(void (*task)()) {
  const int threads = tbb::this_task_arena::max_concurrency();
  const int workers = threads == 1 ? 1 : threads - 1;
  tbb::task_arena arena(workers, 0);
  for (int i = 0; i < workers; ++i) arena.enqueue([task] { task(); });
  return workers;
}

void tbb_for(int count, const std::function<void(int)>& body) {
  tbb::parallel_for(0, count, body, tbb::simple_partitioner());
}

void in_new_arena(const std::function<void()>& work) { tbb::task_arena(1).execute(work); }

void beside_task_on_heap(const std::function<void()>& task, const std::function<void()>& own) {
  struct Block {
    std::array<char, 100'000> filler;  // Too small to get a mapping of its own.
    tbb::task_group group;
  };
  std::list<Block> blocks(20);
  blocks.back().group.run(task);
  own();
  blocks.back().group.wait();
}

void cancel_current_tbb_loop() { tbb::task::current_context()->cancel_group_execution(); }

}  // namespace plait::testing
