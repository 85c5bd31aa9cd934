find_package(TBB REQUIRED)
plait_add_tests(engine_tests
  SOURCES choice_test.cpp failure_test.cpp graph_test.cpp host.cpp host_test.cpp order_test.cpp
          scheduling_test.cpp trace_file_test.cpp trace_test.cpp
  LIBRARIES plait::engine TBB::tbb)
plait_add_tests(value_tests
  SOURCES coroutine_test.cpp task_group_test.cpp value_test.cpp wait_graph_test.cpp
  LIBRARIES plait::engine)
plait_add_tests(embedding_tests
  SOURCES main_thread_test.cpp range_test.cpp scope_test.cpp LIBRARIES plait::engine)
set_source_files_properties(host.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)

# A shared library does not export the engine's parts.
if(NOT BUILD_SHARED_LIBS)
  plait_add_tests(engine_part_tests
    SOURCES executor_test.cpp platform_test.cpp timeline_test.cpp tracker_test.cpp
    LIBRARIES plait::engine)
  target_include_directories(engine_part_tests PRIVATE ${PROJECT_SOURCE_DIR}/engine/src)
  target_compile_definitions(engine_part_tests PRIVATE $<$<BOOL:${PLAIT_YIELDS}>:PLAIT_YIELDS>)
endif()

add_test(NAME Layout.NoFolderIncludesALaterOne
         COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR}/engine/src
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

add_executable(process_cases process_cases.cpp process_scarcity_cases.cpp process_value_cases.cpp)
target_include_directories(process_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(process_cases PRIVATE plait::engine ${CMAKE_DL_LIBS})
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
add_process_case(ExitFromABodyFinishesOtherWorkOfItsBoundDevice 10)
add_process_case(ExitMayComeFromAPieceOfALoopInAGraph 10)
add_process_case(ExitMayComeFromAChild 20)
add_process_case(ExitFinishesCoroutinesAndReductions 20)
add_process_case(ExitRunsTheMainThreadsWork 10)
add_process_case(AnotherThreadsExitFailsIt 2)
add_process_case(ExitIsCleanWhileAnotherThreadPushes 40)
add_process_case(WorkAdvancesOnOneCpuAfterThePusherEnds 10)
add_process_case(BodiesHaveAllCoresThoughOpenMpBindsTheMainThread 3)
add_process_case(SubprocessesStartWhileFourThreadsPush 3)
add_process_case(TheWatchdogExplainsALongWait 1)
add_process_case(SteadyPushesAllocateNothing 1)
add_process_case(APushThatCannotAllocateHasNoEffect 1)
add_process_case(AnEngineThatCannotAllocateLeavesNoThread 1)
add_process_case(ACancellationOrAFailedReleaseNeedsNoMemory 1)
add_process_case(WaitsAskAgainForThreadsThatWereRefused 1)
add_process_case(NestedWaitsFailIfNoThreadCanStart 5)
add_process_case(TheEndRunsQueuedWorkIfNoThreadCanStart 1)
# The sanitizers do not support starting threads in the child of a process that had some.
if(NOT PLAIT_SANITIZE)
  add_process_case(ForkDrainsWhatCanRunAndFailsTheRestInTheChild 30)
  add_process_case(ALeaseStillHoldsItsVariableInTheChild 1)
  add_process_case(ForkFailsOnlyWhatStaysSuspended 20)
  add_process_case(AForkFailsAScopeAndKeepsAMainThread 5)
  add_process_case(BodiesMayFork 30)
  add_process_case(AForkLeavesAReductionOrATaskUnaffected 10)
  add_process_case(AForkDestroysNoExceptionUnderALock 1)
  add_process_case(AChildMayRunAGraphThatAnotherThreadWasRunning 3)
  add_process_case(AChildMayRunAGraphThatAnotherThreadWasSealing 3)
  add_process_case(AForkedChildStopsShortOfOneTbbsDestructors 1)
  add_process_case(NoThreadUsesOneTbbAfterItsDestructors 5)
endif()

if(PLAIT_SANITIZE)
  return()
endif()

function(add_misuse_test name number message)
  add_test(NAME Misuse.${name}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DCASE=${number}
                   -I ${PROJECT_SOURCE_DIR}/engine/include ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cpp)
  set_tests_properties(Misuse.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
endfunction()
# A wrong call of `submit` says where and why, and nothing more.
function(add_submit_test name number where why)
  add_misuse_test(${name} ${number} "${where}.*error[^\n]*${why}")
  string(REPEAT "[^\n]*\n" 24 too_long)
  set_tests_properties(Misuse.${name} PROPERTIES
                       FAIL_REGULAR_EXPRESSION "error:.*error:.*error:;^${too_long}")
endfunction()
add_submit_test(ABodyCannotModifyWhatItReads 1 "argument 2 is wrong" "const T& if it is only read")
add_submit_test(NorACopyOfWhatItWrites 7 "argument 3 is wrong" "would modify only a copy")
add_submit_test(AnArgumentNeedsAnAccess 10 "argument 2 is wrong" "has no access")
add_submit_test(AValueNeedsAnArgument 11 "argument 1 is wrong" "is missing")
add_submit_test(AnArgumentHasItsValuesType 12 "argument 1 is wrong" "its Value's type")
add_submit_test(ARangeIsNoVector 13 "argument 1 is wrong" "is a range of Values")
add_submit_test(AValueIsNoAccess 14 "item 2 after the body is wrong" "wrap that item")
add_submit_test(OptionsInBracesComeFirst 15 "" "the options come first")
add_submit_test(SoDoNamedOptions 16 "" "the options come first")
add_submit_test(AccessesFollowTheBody 17 "" "the accesses follow the body")
add_submit_test(AGenericBodyGetsTheRule 18 "" "an argument for each Value")
add_misuse_test(OnlyPlusMayOmitTheIdentity 2 "error[^\n]*only std::plus may omit")
add_misuse_test(GetCannotCopyEverything 3 "error[^\n]*use take")
add_misuse_test(PushRefusesAForeignCoroutine 4 "error[^\n]*another library's coroutine")
add_misuse_test(SubmitDoesToo 5 "error[^\n]*another library's coroutine")
add_misuse_test(SoDoesAGraph 8 "error[^\n]*another library's coroutine")
add_misuse_test(SoDoesATaskGroup 9 "error[^\n]*another library's coroutine")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_misuse_test(AValueMustBeNamedToBeAwaited 6 "error[^\n]*name the Value first")
endif()
