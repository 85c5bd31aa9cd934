# libFuzzer's targets; see docs/testing.md.
#
# libFuzzer needs Clang. Only the sources under test are compiled again with it, for their coverage.
# The rest comes from the asan preset's libraries, whatever compiled those.

find_program(PLAIT_CLANG NAMES clang++-19 clang++)
if(PLAIT_CLANG)
  execute_process(COMMAND ${PLAIT_CLANG} -print-resource-dir
                  OUTPUT_VARIABLE resources OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(GLOB_RECURSE runtime ${resources}/lib/libclang_rt.fuzzer*.a)
endif()

set(sources dlpack.cpp index.cpp main.cpp npy.cpp)
if(NOT PLAIT_SANITIZE STREQUAL "address")
  if(runtime)  # This is never built. It gives clang-tidy their flags.
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(fuzz_sources PRIVATE plait::plait)
    plait_compile_options(fuzz_sources)
  endif()
  return()
elseif(NOT runtime)
  plait_leave_out(Fuzz "the fuzz targets: Clang or its libFuzzer is not installed")
  return()
endif()

set(under_test
    interop/src/dlpack_export.cpp interop/src/dlpack_import.cpp
    interop/src/npy.cpp interop/src/npy_header.cpp ops/src/indexing.cpp)
list(TRANSFORM under_test PREPEND ${PROJECT_SOURCE_DIR}/)
add_executable(fuzz ${under_test} ${sources})
target_include_directories(fuzz PRIVATE ${PROJECT_SOURCE_DIR}/ops)
target_link_libraries(fuzz PRIVATE plait::plait)
plait_compile_options(fuzz)
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer -Wno-unknown-warning-option)
# The libraries define the functions under test too, and the first definition wins.
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--allow-multiple-definition)
set(clang ${CMAKE_CURRENT_SOURCE_DIR}/with_compiler.sh ${PLAIT_CLANG})
set_target_properties(fuzz PROPERTIES CXX_COMPILER_LAUNCHER "${clang}" CXX_LINKER_LAUNCHER "${clang}")

set(options -max_len=256 -len_control=0 -rss_limit_mb=1024 -malloc_limit_mb=32 -timeout=10
    -verbosity=0 -print_funcs=0 -print_final_stats=1)
foreach(target dlpack index npy)
  add_test(NAME Fuzz.${target} COMMAND fuzz --${target} ${options} -seed=1 -runs=15000)
  set_tests_properties(Fuzz.${target} PROPERTIES TIMEOUT 120)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${target})
  add_test(NAME Fuzz.${target}.long CONFIGURATIONS long
           COMMAND fuzz --${target} ${options} -max_total_time=600 corpus/${target})
endforeach()
