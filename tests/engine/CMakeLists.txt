find_package(TBB REQUIRED)
plait_add_tests(engine_tests
  SOURCES failure_test.cpp graph_test.cpp host.cpp model_test.cpp order_test.cpp scheduling_test.cpp
  LIBRARIES plait::engine TBB::tbb)
set_source_files_properties(host.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)

add_executable(process_cases process_cases.cpp)
target_include_directories(process_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(process_cases PRIVATE plait::engine)
plait_compile_options(process_cases)

function(add_process_case name times)
  if(PLAIT_SANITIZE AND times GREATER 4)
    set(times 4)
  endif()
  plait_add_program_test(Process.${name} COMMAND process_cases ${name} ${times})
endfunction()

add_process_case(ReturnFromMainFinishesQueuedWork 300)
add_process_case(ExitFailsWhatAwaitsAnOpenCompletion 40)
add_process_case(ExitFromABodyFinishesOtherWork 100)
add_process_case(ExitIsCleanWhileAnotherThreadPushes 40)
add_process_case(WorkAdvancesOnOneCpuAfterThePusherEnds 10)
add_process_case(SubprocessesStartWhileFourThreadsPush 3)
add_process_case(TheWatchdogExplainsALongWait 1)
add_process_case(SteadyPushesAllocateNothing 1)
add_process_case(APushThatCannotAllocateHasNoEffect 1)
# The sanitizers do not support starting threads in the child of a process that had some.
if(NOT PLAIT_SANITIZE)
  add_process_case(ForkDrainsWhatCanRunAndFailsTheRestInTheChild 30)
  add_process_case(ALeaseStillHoldsItsVariableInTheChild 1)
  add_process_case(BodiesMayFork 30)
endif()
