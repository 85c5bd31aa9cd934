#include "engine/host.h"

#include <oneapi/tbb/task_arena.h>

namespace plait::testing {

int enqueue_for_each_worker(void (*task)()) {
  const int threads = tbb::this_task_arena::max_concurrency();
  const int workers = threads == 1 ? 1 : threads - 1;
  tbb::task_arena arena(workers, 0);
  for (int i = 0; i < workers; ++i) arena.enqueue([task] { task(); });
  return workers;
}

}  // namespace plait::testing
