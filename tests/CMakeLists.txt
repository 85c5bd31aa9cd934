find_package(GTest REQUIRED)
include(GoogleTest)

# Open MPI does not free all that it starts with, so ranks run without the leak check.
set(run_ranks env MPIEXEC=${MPIEXEC_EXECUTABLE} MPIEXEC_TIMEOUT=110 LSAN_OPTIONS=detect_leaks=0
              ${PROJECT_SOURCE_DIR}/tools/run_ranks.sh)

# plait_add_tests(NAME SOURCES ... LIBRARIES ... [PROPERTIES ...]) makes one GoogleTest program and
# registers its tests, each with a timeout.
function(plait_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;PROPERTIES")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  plait_compile_options(${name})
  # It builds much sooner.
  target_compile_options(${name} PRIVATE $<IF:$<CONFIG:Release>,-O1,-O0>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120
                       ${arg_PROPERTIES})
endfunction()

# plait_add_program_test(NAME COMMAND TARGET ARGUMENTS... [STATUS N] [PRINTS REGEX] [RANKS N] [CUDA])
# runs a program, under MPI if it has ranks, or on the tests' CUDA driver. It checks the exit status,
# 0 by default, and what the program prints.
function(plait_add_program_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg CUDA "STATUS;PRINTS;RANKS" "COMMAND")
  list(POP_FRONT arg_COMMAND program)
  if(NOT DEFINED arg_STATUS)
    set(arg_STATUS 0)
  endif()
  set(program ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}>)
  if(arg_RANKS)
    list(PREPEND program ${run_ranks} ${arg_RANKS})
  endif()
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} "-DPROGRAM=${program}" "-DARGUMENTS=${arg_COMMAND}"
                   -DSTATUS=${arg_STATUS} "-DPRINTS=${arg_PRINTS}"
                   -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/expect_run.cmake)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  if(arg_RANKS)
    set_tests_properties(${name} PROPERTIES PROCESSORS ${arg_RANKS})
  endif()
  if(arg_CUDA)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${driver_environment}" LABELS cuda)
  endif()
endfunction()

# plait_leave_out(NAME WHAT) stands for tests that lack a tool. It is skipped, but fails in CI.
function(plait_leave_out name what)
  message(STATUS "Leaving out ${what}")
  add_test(NAME ${name}
           COMMAND sh -c [[echo "Leaving out $0"; test "$PLAIT_REQUIRE_PEERS" || exit 77; false]] ${what})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Tests with the label `cuda` run in this environment.
option(PLAIT_REAL_DRIVER "Run the CUDA tests on this machine's driver, and not on the stand-in" OFF)
set(driver_environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand-in:$ENV{LD_LIBRARY_PATH})
if(PLAIT_REAL_DRIVER)
  set(driver_environment CUDA_MODULE_LOADING=EAGER)
endif()
set(no_device CUDA_VISIBLE_DEVICES=-1)

# Only these run under an emulator. The others start programs, or need more libraries.
if(CMAKE_CROSSCOMPILING)
  add_subdirectory(engine)
  if(NOT PLAIT_ENGINE_ONLY)
    add_subdirectory(storage)
    add_subdirectory(ops)
    add_subdirectory(interop)
    add_subdirectory(releases)
  endif()
  if(PLAIT_BUILD_EXAMPLES)
    add_subdirectory(examples)
  endif()
  return()
endif()

if(PLAIT_NVCC AND NOT PLAIT_ENGINE_ONLY)
  add_subdirectory(support/driver)
  add_subdirectory(cuda)
elseif(NOT PLAIT_ENGINE_ONLY)
  plait_leave_out(Cuda "the CUDA tests, which need nvcc")
endif()
if(NOT PLAIT_ENGINE_ONLY)
  add_subdirectory(storage)
  add_subdirectory(ops)
  add_subdirectory(interop)
  add_subdirectory(mpi)
  add_subdirectory(regressions)
  add_subdirectory(fuzz)
  add_subdirectory(tools)
endif()
add_subdirectory(engine)
if(NOT PLAIT_SANITIZE)
  add_subdirectory(check)
  add_subdirectory(model)
endif()
if(PLAIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TARGET bench_cuda)
  add_subdirectory(bench)
endif()
if(NOT PLAIT_SANITIZE AND NOT PLAIT_ENGINE_ONLY)
  add_subdirectory(consumer)
  add_subdirectory(docs)
  add_subdirectory(releases)
endif()
if(TARGET plait_python)
  add_subdirectory(python)
endif()
