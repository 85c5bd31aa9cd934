find_path(PLAIT_RANDOM123_INCLUDE_DIR Random123/philox.h)
if(NOT PLAIT_RANDOM123_INCLUDE_DIR)
  message(FATAL_ERROR "Plait needs the Random123 headers (librandom123-dev on Debian and Ubuntu)")
endif()
# They get a folder of their own. conda-forge lacks them, and its compilers cannot use /usr/include.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/random123)
file(CREATE_LINK ${PLAIT_RANDOM123_INCLUDE_DIR}/Random123 ${PROJECT_BINARY_DIR}/random123/Random123 SYMBOLIC)
plait_find_dependency(hwy)
plait_require(Highway "${hwy_VERSION}" 1.0.3)
include(${PROJECT_SOURCE_DIR}/cmake/openblas.cmake)

# Each of these includes itself once for every vector target.
set(vectorised
  cpu/elementwise_loops.cpp cpu/fold_loops.cpp cpu/mask.cpp cpu/math_loops.cpp cpu/philox.cpp
  cpu/row_products.cpp cpu/running_value.cpp cpu/sorter.cpp cpu/transpose.cpp)
set_source_files_properties(${vectorised} cpu/private_blas.cpp cpu/system_blas.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

plait_add_layer(ops
  ${vectorised}
  cpu/cast.cpp
  cpu/complex_fold.cpp
  cpu/complex_loops.cpp
  cpu/gemm.cpp
  cpu/map_kernel.cpp
  cpu/reducer.cpp
  cpu/walk.cpp
  cuda/image.cpp
  cuda/module.cpp
  cuda/operators.cpp
  fusion/fuse.cpp
  fusion/instruction.cpp
  fusion/passes.cpp
  fusion/plan.cpp
  fusion/player.cpp
  fusion/program.cpp
  fusion/step.cpp
  fusion/tape.cpp
  fusion/wavefront.cpp
  src/array.cpp
  src/box_coding.cpp
  src/creation.cpp
  src/cumulative.cpp
  src/detection.cpp
  src/dtype.cpp
  src/elementwise.cpp
  src/indexing.cpp
  src/joining.cpp
  src/launch.cpp
  src/layout.cpp
  src/line.cpp
  src/matmul.cpp
  src/printing.cpp
  src/random.cpp
  src/reductions.cpp
  src/rows.cpp
  src/scalar.cpp
  src/sequences.cpp
  src/sorting.cpp
  src/tiles.cpp
  src/transfer.cpp
  src/truncation.cpp
  src/views.cpp
  tiles/tiling.cpp)
target_include_directories(plait_ops PRIVATE .)
target_include_directories(plait_ops SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/random123 ${PLAIT_CBLAS_INCLUDE_DIR})
target_link_libraries(plait_ops PUBLIC plait::storage PRIVATE hwy::hwy hwy::hwy_contrib)
if(PLAIT_SYSTEM_BLAS)
  target_link_libraries(plait_ops PRIVATE BLAS::BLAS)
  target_sources(plait_ops PRIVATE cpu/system_blas.cpp)
  set(BLAS_LIBRARIES ${BLAS_LIBRARIES} PARENT_SCOPE)  # For pkg-config.
else()
  target_sources(plait_ops PRIVATE cpu/private_blas.cpp ${plait_openblas_object})
endif()

# On x86-64 the loops are built for the baseline, AVX2 and AVX-512, and on Arm for NEON. Each
# further target would add a third to the build.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A newer target has a lower bit, so the first term also covers those that Highway has yet to add.
  set(unwanted "(HWY_AVX3-1)|HWY_SSE4|HWY_SSSE3")
  # To build sooner, the sanitizers do without AVX-512. A race is the same on any target.
  if(PLAIT_SANITIZE)
    string(APPEND unwanted "|HWY_AVX3$<$<STREQUAL:${PLAIT_SANITIZE},thread>:|HWY_AVX2>")
  endif()
else()
  # The loops need vectors whose size is known when they are compiled.
  set(unwanted "HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV")
  target_compile_definitions(plait_ops PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()
target_compile_definitions(plait_ops PRIVATE "HWY_DISABLED_TARGETS=(${unwanted})")
# None of these changes a value. The first keeps targets from rounding differently, and the others
# let the compiler vectorise.
target_compile_options(plait_ops PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math
                       $<$<CONFIG:RelWithDebInfo>:-O3>)

if(PLAIT_NVCC)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
  set(kernels $<IF:$<BOOL:${PLAIT_EMPTY_KERNELS}>,/dev/null,${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels.cu>)
  # Without fused multiplications, the kernels round as the CPU's loops do.
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${PLAIT_NVCC} ${plait_nvcc_options} --fatbin --fmad=false
            --expt-relaxed-constexpr "-I$<JOIN:$<TARGET_PROPERTY:plait_ops,INCLUDE_DIRECTORIES>,;-I>"
            -MD -MF ${image}.d -o ${image} -x cu ${kernels}
    DEPENDS cuda/kernels.cu
    DEPFILE ${image}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  set_source_files_properties(cuda/image.cpp PROPERTIES
                              OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS PLAIT_KERNEL_IMAGE="${image}")
endif()
