# Finds nvcc. Plait links no CUDA library, and needs the toolkit only to compile its kernels.

set(PLAIT_CUDA_ARCHITECTURES 75 CACHE STRING
    "GPUs to compile kernels for, such as 80;90. The driver compiles the last anew for later ones")
find_program(PLAIT_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin
             DOC "CUDA 12 or later; OFF leaves the kernels out")
if(PLAIT_NVCC)
  execute_process(COMMAND ${PLAIT_NVCC} --version OUTPUT_VARIABLE nvcc_says ERROR_QUIET)
  if(NOT nvcc_says MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    set(PLAIT_NVCC OFF)
  endif()
endif()
if(NOT PLAIT_NVCC)
  message(STATUS "Leaving out the CUDA kernels, which need nvcc 12 or later. Transfers, DLPack "
                 "and your own operations on a CUDA device work without them")
  return()
endif()
file(REAL_PATH ${PLAIT_NVCC} nvcc_path)
cmake_path(GET nvcc_path PARENT_PATH nvcc_folder)
find_path(PLAIT_CUDA_INCLUDE_DIR cuda.h HINTS ${nvcc_folder}/../include)

set(plait_nvcc_options -std=c++20 -O3)
foreach(architecture IN LISTS PLAIT_CUDA_ARCHITECTURES)
  list(APPEND plait_nvcc_options -gencode arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET PLAIT_CUDA_ARCHITECTURES -1 architecture)
list(APPEND plait_nvcc_options -gencode arch=compute_${architecture},code=compute_${architecture})
if(PLAIT_WARNINGS_AS_ERRORS)
  list(APPEND plait_nvcc_options -Werror all-warnings)
endif()
