# libFuzzer's targets; see docs/verification.md.
#
# libFuzzer needs Clang. Only the sources under test are compiled again with it, for their coverage.
# They take the place of their objects in the asan preset's libraries, whatever compiled those.

find_program(PLAIT_CLANG NAMES clang++-19 clang++)
if(PLAIT_CLANG)
  execute_process(COMMAND ${PLAIT_CLANG} -print-resource-dir
                  OUTPUT_VARIABLE resources OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(GLOB_RECURSE runtime ${resources}/lib/libclang_rt.fuzzer*.a)
endif()

if(NOT PLAIT_SANITIZE STREQUAL "address")
  if(runtime)  # This is never built. It gives clang-tidy their flags.
    add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL dlpack.cpp index.cpp npy.cpp)
    target_link_libraries(fuzz_sources PRIVATE plait::plait)
    plait_compile_options(fuzz_sources)
  endif()
  return()
elseif(NOT runtime)
  plait_leave_out(Fuzz "the fuzz targets: Clang or its libFuzzer is not installed")
  return()
endif()

# add_fuzz_target(NAME RUNS SOURCES_UNDER_TEST...)
function(add_fuzz_target name runs)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(fuzz_${name} ${name}.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE plait::plait)
  plait_compile_options(fuzz_${name})
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -Wno-unknown-warning-option)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set(clang ${CMAKE_CURRENT_SOURCE_DIR}/with_compiler.sh ${PLAIT_CLANG})
  set_target_properties(fuzz_${name} PROPERTIES UNITY_BUILD ON  # Parsing headers is half the work.
                        CXX_COMPILER_LAUNCHER "${clang}" CXX_LINKER_LAUNCHER "${clang}")

  set(fuzz fuzz_${name} -max_len=256 -len_control=0 -rss_limit_mb=1024 -malloc_limit_mb=32
      -timeout=10 -print_final_stats=1 -verbosity=0)
  add_test(NAME Fuzz.${name} COMMAND ${fuzz} -seed=1 -runs=${runs})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  add_test(NAME Fuzz.${name}.long CONFIGURATIONS long
           COMMAND ${fuzz} -max_total_time=600 corpus/${name})
  set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 120)
endfunction()

add_fuzz_target(npy 10000 interop/src/npy.cpp interop/src/npy_header.cpp)
add_fuzz_target(dlpack 10000 interop/src/dlpack.cpp)
add_fuzz_target(index 5000 ops/src/indexing.cpp)
