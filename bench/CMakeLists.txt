# One program a runtime, so that no runtime's idle threads slow another. The target `benchmarks`
# builds them all. A peer that is not installed gets no program, and the report names it.

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  add_custom_target(benchmarks COMMAND ${CMAKE_COMMAND} -E echo "Google Benchmark is not installed"
                    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()
add_custom_target(benchmarks)

add_library(bench_harness STATIC harness.cpp engine/cells.cpp)
target_include_directories(bench_harness PUBLIC .)
target_link_libraries(bench_harness PUBLIC benchmark::benchmark plait_tiles)
plait_compile_options(bench_harness)

# The programs' kernels are compiled once, for every runtime.
set(programs conjugate_gradients data edit_distance heat long_chain merge_sort passes pipeline team)
list(TRANSFORM programs REPLACE ".+" "engine/programs/\\0.cpp")
add_library(bench_programs STATIC ${programs})
target_link_libraries(bench_programs PUBLIC bench_harness)
plait_compile_options(bench_programs)
# Otherwise the speed of a short loop depends on where each program happens to link it.
target_compile_options(bench_programs PRIVATE -falign-functions=64 -falign-loops=64)

# plait_add_benchmark(NAME SOURCE LIBRARIES...) makes the program bench_NAME.
function(plait_add_benchmark name source)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench_harness ${ARGN})
  plait_compile_options(bench_${name})
  add_dependencies(benchmarks bench_${name})
endfunction()

find_package(TBB REQUIRED)
plait_add_benchmark(plait engine/runtimes/plait.cpp bench_programs plait::engine TBB::tbb)
plait_add_benchmark(plait_values engine/runtimes/plait_values.cpp bench_programs plait::engine)
plait_add_benchmark(serial engine/runtimes/serial.cpp bench_programs)
plait_add_benchmark(by_hand engine/runtimes/by_hand.cpp bench_programs)

if(TARGET plait::ops)
  plait_add_benchmark(operators operators/plait.cpp plait::ops)
  find_library(PLAIT_HOST_OPENBLAS openblas REQUIRED)
  plait_add_benchmark(baselines operators/baselines.cpp ${PLAIT_HOST_OPENBLAS})
  target_include_directories(bench_baselines SYSTEM PRIVATE ${PLAIT_CBLAS_INCLUDE_DIR})
endif()

# As plait_add_benchmark, but bench_NAME is a script that starts the program on two ranks.
function(plait_add_benchmark_on_ranks name source)
  plait_add_benchmark(${name}_rank ${source} ${ARGN})
  file(GENERATE OUTPUT bench_${name} CONTENT "#!/bin/sh
export MPIEXEC='${MPIEXEC_EXECUTABLE}'
exec '${PROJECT_SOURCE_DIR}/tools/run_ranks.sh' 2 '$<TARGET_FILE:bench_${name}_rank>' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()

if(TARGET plait::mpi AND MPIEXEC_EXECUTABLE)
  plait_add_benchmark_on_ranks(mpi mpi/allreduce.cpp plait::mpi)
  find_package(MPI 3 REQUIRED COMPONENTS CXX)
  add_library(bench_flows OBJECT mpi/flows.cpp)
  target_link_libraries(bench_flows PUBLIC bench_harness MPI::MPI_CXX)
  target_compile_definitions(bench_flows PUBLIC MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
  plait_compile_options(bench_flows)
  plait_add_benchmark_on_ranks(cluster mpi/cluster.cpp bench_flows plait::mpi)
endif()

# For a real GPU. It stands alone, and reads its kernel from the build folder.
if(TARGET plait::plait AND PLAIT_NVCC)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/advance.fatbin)
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${PLAIT_NVCC} ${plait_nvcc_options} --fatbin -o ${image}
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda/advance.cu
    DEPENDS cuda/advance.cu cuda/step.h
    VERBATIM)
  add_executable(bench_cuda cuda/launch.cpp ${image})
  target_compile_definitions(bench_cuda PRIVATE PLAIT_ADVANCE_IMAGE="${image}")
  target_link_libraries(bench_cuda PRIVATE plait::plait)
  plait_compile_options(bench_cuda)
  add_dependencies(benchmarks bench_cuda)
endif()

plait_add_benchmark(tbb engine/runtimes/tbb.cpp bench_programs TBB::tbb)
plait_add_benchmark(tbb_flow engine/runtimes/tbb_flow.cpp TBB::tbb)

find_package(Taskflow 4 QUIET CONFIG HINTS ${PROJECT_SOURCE_DIR}/build/deps/taskflow)
if(Taskflow_FOUND)
  plait_add_benchmark(taskflow engine/runtimes/taskflow.cpp bench_programs Taskflow::Taskflow)
endif()

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  plait_add_benchmark(embedded_plait embedding/plait.cpp plait::engine ZLIB::ZLIB)
  plait_add_benchmark(embedded_tbb embedding/tbb.cpp TBB::tbb ZLIB::ZLIB)
endif()
if(ZLIB_FOUND AND Taskflow_FOUND)
  plait_add_benchmark(embedded_taskflow embedding/taskflow.cpp Taskflow::Taskflow ZLIB::ZLIB)
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_search_module(STARPU QUIET IMPORTED_TARGET starpu-1.4 starpu-1.3)
endif()
if(STARPU_FOUND)
  plait_add_benchmark(starpu engine/runtimes/starpu.cpp PkgConfig::STARPU)
  pkg_search_module(STARPU_MPI QUIET IMPORTED_TARGET starpumpi-1.4 starpumpi-1.3)
endif()
if(STARPU_MPI_FOUND AND TARGET bench_flows)
  plait_add_benchmark_on_ranks(starpu_mpi mpi/starpu.cpp bench_flows PkgConfig::STARPU_MPI)
endif()

file(GLOB mxnet_folder ${PROJECT_SOURCE_DIR}/build/deps/mxnet/lib/python3.11/site-packages/mxnet)
if(mxnet_folder)
  plait_add_benchmark(mxnet engine/runtimes/mxnet.cpp ${mxnet_folder}/libmxnet.so)
  target_include_directories(bench_mxnet SYSTEM PRIVATE ${mxnet_folder}/include)
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_FOUND)
  string(TOLOWER ${CMAKE_CXX_COMPILER_ID} compiler)
  plait_add_benchmark(openmp_${compiler} engine/runtimes/openmp.cpp bench_programs
                      OpenMP::OpenMP_CXX)
  if(TARGET plait::plait)
    plait_add_benchmark(tiled_arrays tiled_arrays.cpp plait::plait OpenMP::OpenMP_CXX)
  endif()
endif()

# A CMake project has one C++ compiler, so beside GCC, Clang's object is made by a command.
file(GLOB llvm_folders /usr/lib/llvm-*/lib)
find_library(PLAIT_LIBOMP omp HINTS ${llvm_folders})
if(PLAIT_LIBOMP)
  cmake_path(GET PLAIT_LIBOMP PARENT_PATH llvm_lib)
  find_program(PLAIT_CLANG clang++ HINTS ${llvm_lib}/../bin)
endif()
if(PLAIT_LIBOMP AND PLAIT_CLANG AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/engine/runtimes/openmp.cpp)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/openmp_clang.o)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${PLAIT_CLANG} -std=c++20 -O3 -DNDEBUG -fPIE -fopenmp -MD -MF ${object}.d
            "-I$<JOIN:$<TARGET_PROPERTY:bench_harness,INCLUDE_DIRECTORIES>,;-I>"
            -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  plait_add_benchmark(openmp_clang ${object} bench_programs ${PLAIT_LIBOMP})
  set_target_properties(bench_openmp_clang PROPERTIES LINKER_LANGUAGE CXX)
endif()
