#pragma once

#include "plait/ops/array.h"
#include "plait/ops/creation.h"
#include "plait/ops/detection.h"
#include "plait/ops/elementwise.h"
#include "plait/ops/indexing.h"
#include "plait/ops/joining.h"
#include "plait/ops/matmul.h"
#include "plait/ops/random.h"
#include "plait/ops/reductions.h"
#include "plait/ops/sorting.h"
#include "plait/ops/tiles.h"
#include "plait/ops/views.h"
