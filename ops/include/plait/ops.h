#pragma once

#include "plait/ops/array.h"
#include "plait/ops/creation.h"
#include "plait/ops/detection.h"
#include "plait/ops/random.h"
#include "plait/ops/take.h"
#include "plait/ops/views.h"
