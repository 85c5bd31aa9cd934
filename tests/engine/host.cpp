#include "engine/host.h"

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>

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

void cancel_current_tbb_loop() { tbb::task::current_context()->cancel_group_execution(); }

}  // namespace plait::testing
