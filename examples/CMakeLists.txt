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
plait_add_example(frames plait::engine)
find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  plait_add_example(pack plait::engine ZLIB::ZLIB)
endif()
if(TARGET plait::plait)
  plait_add_example(track plait::plait)

  add_executable(allreduce allreduce.c)
  target_link_libraries(allreduce PRIVATE plait::plait)
  plait_compile_options(allreduce)
endif()
if(TARGET plait::mpi)
  plait_add_example(distributed_cholesky plait::mpi plait_tiles)
  plait_add_example(train plait::mpi)
endif()

# Under the sanitizers, the stress tool stands for these two.
if(TARGET plait::plait AND NOT PLAIT_SANITIZE)
  plait_add_example(heat plait::plait)
  target_compile_options(heat PRIVATE -fopenmp-simd)
  if(TARGET plait::mpi)
    plait_add_example(halo plait::mpi)
  endif()
endif()

# nvcc makes only the object, as enabling the language CUDA would slow every configuration.
if(PLAIT_NVCC AND TARGET plait::plait AND NOT PLAIT_SANITIZE)
  find_package(Threads REQUIRED)
  find_library(PLAIT_CUDA_RUNTIME cudart_static REQUIRED
               HINTS ${PLAIT_CUDA_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib)
  add_custom_command(
    OUTPUT saxpy.o
    COMMAND ${PLAIT_NVCC} ${plait_nvcc_options} -Xcompiler -fPIE
            "-I$<JOIN:$<TARGET_PROPERTY:saxpy,INCLUDE_DIRECTORIES>,;-I>"
            -MD -MF saxpy.d -c -o ${CMAKE_CURRENT_BINARY_DIR}/saxpy.o ${CMAKE_CURRENT_SOURCE_DIR}/saxpy.cu
    DEPENDS saxpy.cu
    DEPFILE saxpy.d
    COMMAND_EXPAND_LISTS VERBATIM)
  add_executable(saxpy saxpy.o)
  set_target_properties(saxpy PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(saxpy PRIVATE plait::plait ${PLAIT_CUDA_RUNTIME} Threads::Threads ${CMAKE_DL_LIBS} rt)
endif()
