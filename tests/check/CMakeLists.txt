# Programs that are built with ThreadSanitizer, against a Plait that is not.

function(add_sanitized_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  plait_compile_options(${name})
  target_compile_options(${name} PRIVATE -fsanitize=thread -O0 -g1)
  target_link_options(${name} PRIVATE -fsanitize=thread)
endfunction()

# Takes the arguments of plait_add_program_test. A report makes the exit status 66.
function(add_sanitized_test name schedule)
  plait_add_program_test(${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
                       "PLAIT_SCHEDULE=${schedule};TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0")
endfunction()

function(add_silent_tests name)
  add_sanitized_test(Sanitizer.IsSilentOn${name} parallel COMMAND ${ARGN})
  add_sanitized_test(Check.IsSilentOn${name} check COMMAND ${ARGN})
endfunction()

add_sanitized_program(check_cases SOURCES cases.cpp LIBRARIES plait::engine)
foreach(case TheFirstExample ScratchForEachWorker ReleasesAfterAWait AScopeWithALimit)
  add_silent_tests(${case} check_cases ${case})
endforeach()
set(writer "'\"writer\" pushed at cases.cpp:[0-9]+'")
set(reader "'\"reader\" pushed at cases.cpp:[0-9]+'")
foreach(case AForgottenRead InAGraph InAScope AmongDroppedResults InAReduction AfterAnAwait
             OnOtherLanes FourHundredOperationsLater)
  add_sanitized_test(Check.NamesBothOperations${case} check COMMAND check_cases ${case}
                     STATUS 66 PRINTS "data race.*${reader}.*${writer}")
endforeach()
add_sanitized_test(Check.FindsAForgottenWait check COMMAND check_cases AForgottenWait
                   STATUS 66 PRINTS "data race.*by main thread.*${writer}")

add_sanitized_program(check_detection SOURCES detection.cpp LIBRARIES plait::engine)
add_sanitized_test(Check.FindsTheRacesOfRandomPrograms check COMMAND check_detection 40 60 64)

if(PLAIT_BUILD_EXAMPLES)
  set(examples ${PROJECT_SOURCE_DIR}/examples)
  add_sanitized_program(check_cholesky SOURCES ${examples}/cholesky.cpp ${examples}/tiles.cpp
                        LIBRARIES plait::engine)
  target_compile_options(check_cholesky PRIVATE -fopenmp-simd)
  add_silent_tests(TheCholeskyExample check_cholesky 64 16)
endif()

if(TARGET plait-stress)
  get_target_property(folder plait-stress SOURCE_DIR)
  get_target_property(sources plait-stress SOURCES)
  get_target_property(libraries plait-stress LINK_LIBRARIES)
  list(TRANSFORM sources PREPEND ${folder}/)
  find_package(CLI11 REQUIRED)
  find_package(TBB REQUIRED)
  add_sanitized_program(check_stress SOURCES ${sources} LIBRARIES ${libraries})
  target_include_directories(check_stress PRIVATE ${folder}/stress)
  target_compile_definitions(check_stress PRIVATE PLAIT_SANITIZED PLAIT_SANITIZED_THREAD)
  target_link_options(check_stress PRIVATE LINKER:--wrap=posix_memalign)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # Its static sanitizer has an `operator new` of its own.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.tsan-${CMAKE_SYSTEM_PROCESSOR}.so
                    OUTPUT_VARIABLE runtime)
    cmake_path(GET runtime PARENT_PATH runtime_folder)
    target_link_options(check_stress PRIVATE -shared-libsan LINKER:-rpath,${runtime_folder})
  endif()
  set_source_files_properties(${folder}/stress/main.cpp ${folder}/stress/host_tbb.cpp PROPERTIES
                              COMPILE_OPTIONS -fno-sanitize=thread)
  # Under the check schedule, a round of `programs` takes half a minute.
  add_sanitized_test(Sanitizer.IsSilentOnStress_programs parallel
                     COMMAND check_stress --scenario programs --rounds 2 --seed 1)
  foreach(scenario values embedding arrays)
    add_silent_tests(Stress_${scenario} check_stress --scenario ${scenario} --rounds 1 --seed 1
                     --threads 2)
  endforeach()
endif()
