#pragma once

// A host program's own use of oneTBB. Like Plait's, it is built without ThreadSanitizer.

namespace plait::testing {

/// Enqueues `task` once for each of oneTBB's workers, in an arena of the host's. Returns how many.
int enqueue_for_each_worker(void (*task)());

}  // namespace plait::testing
