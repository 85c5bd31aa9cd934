// The benchmark's one kernel. Its time grows with `steps`, and its result shows how many it took.

#include "step.h"

extern "C" __global__ void advance(unsigned* values, unsigned count, unsigned steps) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = after_steps(values[i], steps);
}
