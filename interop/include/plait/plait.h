#pragma once

// All of Plait.

#include "plait/engine.h"
#include "plait/interop/dlpack.h"
#include "plait/interop/npy.h"
#include "plait/ops.h"
#include "plait/storage.h"
