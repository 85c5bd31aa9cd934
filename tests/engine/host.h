#pragma once

// A host program's own use of oneTBB. Like Plait's, it is built without ThreadSanitizer.

#include <functional>

namespace plait::testing {

/// Enqueues `task` once for each of oneTBB's workers, in an arena of the host's. Returns how many.
int enqueue_for_each_worker(void (*task)());

/// A `tbb::parallel_for` with a task for each index.
void tbb_for(int count, const std::function<void(int)>& body);

/// Calls `work` inside a new arena.
void in_new_arena(const std::function<void()>& work);

/// Calls `own`, while a worker calls `task` for a `tbb::task_group` in a new part of the heap.
void beside_task_on_heap(const std::function<void()>& task, const std::function<void()>& own);

/// Cancels the loop whose iteration the calling thread is in, as another iteration's throw would.
void cancel_current_tbb_loop();

}  // namespace plait::testing
