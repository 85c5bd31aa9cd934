#pragma once

// The code in this folder is compiled for the CPU and for CUDA devices, so both compute alike.

#ifdef __CUDACC__
#define PLAIT_PORTABLE __host__ __device__
#else
#define PLAIT_PORTABLE
#endif
