// The CUDA benchmark's kernel, compiled for the stand-in driver.

#include "device_code.h"
// After device_code.h, which it needs.
#include "cuda/advance.cu"

[[maybe_unused]] const bool advance_added = stand_in::add_kernel("advance", advance);
