#pragma once

#include "plait/storage/budget.h"
#include "plait/storage/buffer.h"
#include "plait/storage/cuda.h"
#include "plait/storage/scratch.h"
