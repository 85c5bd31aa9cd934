# plait_add_example(NAME LIBRARIES...) builds NAME.cpp.
function(plait_add_example name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  plait_compile_options(${name})
endfunction()

# The kernels run where they are built, so they may use all of this processor. The benchmarks link
# this one build of them into every runtime's program.
add_library(plait_tiles STATIC tiles.cpp)
target_include_directories(plait_tiles PUBLIC .)
plait_compile_options(plait_tiles)
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native PLAIT_HAS_MARCH_NATIVE)
target_compile_options(plait_tiles PRIVATE -fopenmp-simd
                       $<$<BOOL:${PLAIT_HAS_MARCH_NATIVE}>:-march=native>)

plait_add_example(cholesky plait::engine plait_tiles)
if(TARGET plait::plait)
  plait_add_example(track plait::plait)

  add_executable(allreduce allreduce.c)
  target_link_libraries(allreduce PRIVATE plait::plait)
  plait_compile_options(allreduce)
endif()
if(TARGET plait::mpi)
  plait_add_example(train plait::mpi)
endif()
