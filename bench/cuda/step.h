#pragma once

#ifdef __CUDACC__
__host__ __device__
#endif
    inline unsigned
    after_steps(unsigned value, unsigned steps) {
  for (; steps != 0; --steps) value = (value ^ value >> 15U) * 747796405U + 1;
  return value;
}
