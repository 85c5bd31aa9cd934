#pragma once

// The driver's functions for streams and events.

#include "queues.h"

namespace stand_in {

/// Refuses the call without a current context, for a dead handle, and after a fault.
Stream& find_stream(CUstream handle);

}  // namespace stand_in
